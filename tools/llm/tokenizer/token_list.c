/* SPDX-License-Identifier: MIT */
/* The "added_tokens" of tokenizer.json, as JSON that other files can add to. */
#include "tokenizer/token_list.h"

#include <inttypes.h>

#include "model/keys.h"

static const KnownKeys token_keys[] = {
    { "id content special normalized single_word lstrip rstrip __type" },
    { 0 },
};

static json_t *member(const json_t *object, const json_t *key)
{
    return json_object_getn(object, json_string_value(key),
                            json_string_length(key));
}

json_t *token_list_find(const TokenList *list, const json_t *content)
{
    return member(list->by_content, content);
}

static json_t *add_entry(TokenList *list, const json_t *content)
{
    const json_t *known = member(list->vocab, content);
    json_int_t id = known ? json_integer_value(known) : list->next_id++;
    json_t *entry = json_pack("{sI}", "id", id);

    json_array_append_new(list->entries, entry);
    json_object_setn(list->by_content, json_string_value(content),
                     json_string_length(content), entry);
    return entry;
}

json_t *token_list_put(TokenList *list, const json_t *token, double id,
                       Error *err)
{
    json_t *content = field_required(token, "content", JSON_STRING, err);
    json_t *entry;
    int64_t given;

    if (!content || !keys_check(token, token_keys, err)) {
        return NULL;
    }
    entry = token_list_find(list, content);
    entry = entry ? entry : add_entry(list, content);
    given = json_integer_value(field(entry, "id"));
    if (id >= 0 && id != (double)given) {
        error_set(err,
                  "\"%s\" has the id %.0f, but the vocabulary and the tokens "
                  "before it make it %" PRId64,
                  json_string_value(content), id, given);
        return NULL;
    }
    json_object_clear(entry);
    json_object_update(entry, (json_t *)token);
    json_object_set_new(entry, "id", json_integer(given));
    if (!field(entry, "normalized")) {
        json_object_set_new(
            entry, "normalized",
            json_boolean(!json_is_true(field(entry, "special"))));
    }
    return entry;
}

bool token_list_open(TokenList *list, json_t *root, Error *err)
{
    json_auto_t *stated = json_incref(field(root, "added_tokens"));
    const json_t *vocab = field(field(root, "model"), "vocab");

    *list = (TokenList){ vocab, json_array(), json_object(),
                         (int64_t)json_object_size(vocab) };
    json_object_set(root, "added_tokens", list->entries);
    if (stated && !json_is_array(stated)) {
        return fail_value(err, "added_tokens", stated, "a list");
    }
    for (size_t i = 0; i < json_array_size(stated); i++) {
        const json_t *token = json_array_get(stated, i);
        const json_t *id = field_required(token, "id", JSON_INTEGER, err);

        if (!id || !token_list_put(list, token, json_number_value(id), err)) {
            return fail_in(err, "added_tokens[%zu]", i);
        }
    }
    return true;
}

void token_list_free(TokenList *list)
{
    json_decref(list->entries);
    json_decref(list->by_content);
}
