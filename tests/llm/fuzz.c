/* SPDX-License-Identifier: MIT */
/* Turn a fuzzer's bytes into edits of a valid JSON document. */
#include "fuzz.h"

enum {
    MAX_NODES = 256,
    MAX_EDITS = 8,
    MAX_STRING_SIZE = 24
};

/* A member of an object if `key` is set, and otherwise an item of a list. */
typedef struct Node {
    json_t *parent, *value;
    const char *key;
    size_t index;
} Node;

typedef struct Nodes {
    Node all[MAX_NODES];
    size_t count;
} Nodes;

static Span take(Span *input, size_t size)
{
    Span taken = span_slice(*input, 0, MIN(size, input->size));

    *input = span_slice(*input, taken.size, input->size);
    return taken;
}

static uint8_t take_byte(Span *input)
{
    return input->size ? (uint8_t)take(input, 1).data[0] : 0;
}

static void collect(Nodes *nodes, Node node)
{
    const char *key;
    json_t *child;
    size_t index;

    if (node.parent && nodes->count < MAX_NODES) {
        nodes->all[nodes->count++] = node;
    }
    json_object_foreach(node.value, key, child)
    {
        collect(nodes, (Node){ node.value, child, key, 0 });
    }
    json_array_foreach(node.value, index, child)
    {
        collect(nodes, (Node){ node.value, child, NULL, index });
    }
}

/* NULL removes the node. */
static json_t *new_value(const Nodes *nodes, Span *input)
{
    uint8_t kind = take_byte(input) % 8, byte = take_byte(input);
    Span text;

    switch (kind) {
    case 0:
        return json_integer(byte);
    case 1:
        return json_integer((json_int_t)((1ULL << byte % 64) - byte / 64));
    case 2:
        return json_real((int8_t)byte / 8.0);
    case 3:
        return byte % 3 ? json_boolean(byte % 3 == 1) : json_null();
    case 4:
    case 5:
        text = take(input, byte % MAX_STRING_SIZE);
        return json_stringn(text.data, text.size);
    case 6:
        return json_deep_copy(nodes->all[byte % nodes->count].value);
    default:
        return NULL;
    }
}

static void edit(json_t *root, Span *input)
{
    Nodes nodes = { 0 };
    json_t *value;
    Node node;

    collect(&nodes, (Node){ .value = root });
    if (!nodes.count) {
        return;
    }
    node = nodes.all[take_byte(input) % nodes.count];
    value = new_value(&nodes, input);
    if (node.key && value) {
        json_object_set_new(node.parent, node.key, value);
    } else if (node.key) {
        json_object_del(node.parent, node.key);
    } else if (value) {
        json_array_set_new(node.parent, node.index, value);
    } else {
        json_array_remove(node.parent, node.index);
    }
}

json_t *fuzz_document(const char *const *samples, size_t count, Span *input)
{
    /* Samples are written with ' for ". */
    g_autofree char *text = g_strdup(samples[take_byte(input) % count]);
    json_t *root;

    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    root = json_loads(text, 0, NULL);
    require(root != NULL);
    for (int edits = take_byte(input) % MAX_EDITS; edits > 0; edits--) {
        edit(root, input);
    }
    return root;
}
