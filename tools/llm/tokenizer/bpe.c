/* SPDX-License-Identifier: MIT */
/* Byte-pair encoding: from one word to ids. */
#include "tokenizer/bpe.h"

#include <stdio.h>

#include "model/keys.h"
#include "util/utf8.h"

enum {
    NONE = -1
};

typedef struct Merge {
    int32_t left, right, result;
    uint32_t rank; /* from 1; 0 marks a free slot */
} Merge;

struct Bpe {
    const json_t *vocab; /* token -> id */
    Merge *merges;       /* open addressing, at most half full */
    size_t merge_mask;
    int32_t unknown;
    bool fuse_unknown, byte_fallback, ignore_merges;
};

/* A node of a word's linked list. One that was merged away has no id. */
typedef struct Symbol {
    int32_t id;
    ptrdiff_t previous, next;
} Symbol;

/* A merge of the symbol at `position` with the next. It may have gone stale. */
typedef struct Candidate {
    uint32_t rank;
    ptrdiff_t position;
} Candidate;

typedef struct Word {
    Symbol *symbols;
    Candidate *heap;
    size_t heap_size;
} Word;

static int32_t id_of(const Bpe *bpe, Span token)
{
    const json_t *id = json_object_getn(bpe->vocab, token.data, token.size);

    return id ? (int32_t)json_integer_value(id) : NONE;
}

static Merge *merge_slot(const Bpe *bpe, int32_t left, int32_t right)
{
    uint64_t key = (uint64_t)left << 32 | (uint32_t)right;

    for (size_t at = (key * 0x9e3779b97f4a7c15U) >> 36;; at++) {
        Merge *slot = &bpe->merges[at & bpe->merge_mask];

        if (!slot->rank || (slot->left == left && slot->right == right)) {
            return slot;
        }
    }
}

/* Files have either "left right" or ["left", "right"]. */
static bool split_merge(const json_t *entry, Span *left, Span *right)
{
    const json_t *a = json_array_get(entry, 0), *b = json_array_get(entry, 1);

    if (json_is_string(entry)) {
        Span both = json_span(entry);
        const char *space = memchr(both.data, ' ', both.size);

        if (space) {
            *left = span_slice(both, 0, (size_t)(space - both.data));
            *right = span_slice(both, left->size + 1, both.size);
        }
        return space != NULL;
    }
    *left = json_span(a);
    *right = json_span(b);
    return json_array_size(entry) == 2 && left->data && right->data;
}

static bool parse_merges(Bpe *bpe, const json_t *list, Error *err)
{
    g_autoptr(GString) joined = g_string_new(NULL);
    size_t count = json_array_size(list);

    while (bpe->merge_mask < 2 * count) {
        bpe->merge_mask = 2 * bpe->merge_mask + 1;
    }
    bpe->merges = xcalloc(bpe->merge_mask + 1, sizeof(Merge));
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(list, i);
        Merge merge = { NONE, NONE, NONE, (uint32_t)i + 1 };
        Span left, right;

        if (split_merge(entry, &left, &right)) {
            g_string_truncate(joined, 0);
            string_append(joined, left);
            string_append(joined, right);
            merge.left = id_of(bpe, left);
            merge.right = id_of(bpe, right);
            merge.result = id_of(bpe, string_span(joined));
        }
        if (merge.left == NONE || merge.right == NONE || merge.result == NONE) {
            g_autofree char *name = g_strdup_printf("merges[%zu]", i);

            return fail_value(err, name, entry,
                              "two tokens of the vocabulary "
                              "that join into a third");
        }
        *merge_slot(bpe, merge.left, merge.right) = merge;
    }
    return true;
}

static bool check_vocab(json_t *vocab, Error *err)
{
    const char *token;
    json_t *id;

    json_object_foreach(vocab, token, id)
    {
        if (!json_is_within(id, 0, MAX_TOKEN_ID)) {
            g_autofree char *range =
                g_strdup_printf("an id from 0 to %d", MAX_TOKEN_ID);

            error_set_value(err, token, id, range);
            return fail_in(err, "vocab");
        }
    }
    return true;
}

static bool check_supported(const json_t *model, Error *err)
{
    static const char *const extras[] = {
        "dropout",
        "continuing_subword_prefix",
        "end_of_word_suffix",
    };
    static const KnownKeys keys[] = {
        { "type vocab merges unk_token fuse_unk byte_fallback ignore_merges "
          "dropout continuing_subword_prefix end_of_word_suffix" },
        { 0 },
    };
    const char *type = "BPE";

    if (!field_string(model, "type", &type, err)) {
        return false;
    }
    if (!streq(type, "BPE")) {
        return fail(err, "the type \"%s\" is not supported, only BPE", type);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(extras); i++) {
        const json_t *value = field(model, extras[i]);

        if (json_string_length(value) || json_number_value(value) != 0) {
            return fail(err, "\"%s\" is not supported", extras[i]);
        }
    }
    return keys_check(model, keys, err);
}

static bool parse(Bpe *bpe, const json_t *model, Error *err)
{
    const char *unknown = NULL;
    json_t *vocab, *merges;

    if (!check_supported(model, err) ||
        !(vocab = field_required(model, "vocab", JSON_OBJECT, err)) ||
        !(merges = field_required(model, "merges", JSON_ARRAY, err)) ||
        !check_vocab(vocab, err) ||
        !field_string(model, "unk_token", &unknown, err) ||
        !field_bool(model, "fuse_unk", &bpe->fuse_unknown, err) ||
        !field_bool(model, "byte_fallback", &bpe->byte_fallback, err) ||
        !field_bool(model, "ignore_merges", &bpe->ignore_merges, err)) {
        return false;
    }
    bpe->vocab = vocab;
    bpe->unknown = unknown ? id_of(bpe, span_of(unknown)) : NONE;
    return parse_merges(bpe, merges, err);
}

Bpe *bpe_parse(const json_t *model, Error *err)
{
    Bpe *bpe = xcalloc(1, sizeof(*bpe));

    if (!parse(bpe, model, err)) {
        bpe_free(bpe);
        return NULL;
    }
    return bpe;
}

void bpe_free(Bpe *bpe)
{
    if (bpe) {
        free(bpe->merges);
        free(bpe);
    }
}

static bool spell_in_bytes(const Bpe *bpe, Span character, Ids *ids)
{
    for (size_t i = 0; i < character.size; i++) {
        char token[sizeof("<0xFF>")];
        int32_t id;

        snprintf(token, sizeof(token), "<0x%02X>", (uint8_t)character.data[i]);
        id = id_of(bpe, span_of(token));
        if (id == NONE) {
            ids->count -= i;
            return false;
        }
        ids_push(ids, id);
    }
    return true;
}

/* Without an unk token, unknown characters are dropped, as in tokenizers. */
static void spell_in_characters(const Bpe *bpe, Span word, Ids *ids)
{
    bool after_unknown = false;

    for (size_t start = 0, end = 0; start < word.size; start = end) {
        Span character;
        bool known;
        int32_t id;

        utf8_next(word, &end);
        character = span_slice(word, start, end);
        id = id_of(bpe, character);
        known = id != NONE;
        if (known) {
            ids_push(ids, id);
        } else if (bpe->byte_fallback) {
            known = spell_in_bytes(bpe, character, ids);
        }
        if (!known && bpe->unknown != NONE &&
            !(after_unknown && bpe->fuse_unknown)) {
            ids_push(ids, bpe->unknown);
        }
        after_unknown = !known;
    }
}

static bool goes_before(Candidate a, Candidate b)
{
    return a.rank != b.rank ? a.rank < b.rank : a.position < b.position;
}

static void heap_push(Word *word, Candidate candidate)
{
    size_t at = word->heap_size++;

    while (at && goes_before(candidate, word->heap[(at - 1) / 2])) {
        word->heap[at] = word->heap[(at - 1) / 2];
        at = (at - 1) / 2;
    }
    word->heap[at] = candidate;
}

static Candidate heap_pop(Word *word)
{
    Candidate *heap = word->heap, top = heap[0], last = heap[--word->heap_size];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < word->heap_size; at = child) {
        child += child + 1 < word->heap_size &&
                 goes_before(heap[child + 1], heap[child]);
        if (!goes_before(heap[child], last)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static const Merge *merge_at(const Bpe *bpe, const Word *word,
                             ptrdiff_t position)
{
    const Symbol *left = position == NONE ? NULL : &word->symbols[position];
    const Merge *merge;

    if (!left || left->id == NONE || left->next == NONE) {
        return NULL;
    }
    merge = merge_slot(bpe, left->id, word->symbols[left->next].id);
    return merge->rank ? merge : NULL;
}

static void propose(const Bpe *bpe, Word *word, ptrdiff_t position)
{
    const Merge *merge = merge_at(bpe, word, position);

    if (merge) {
        heap_push(word, (Candidate){ merge->rank, position });
    }
}

/* Merges `count` ids in place, and returns how many are left. */
static size_t merge_all(const Bpe *bpe, int32_t *ids, ptrdiff_t count)
{
    g_autofree Symbol *symbols = xcalloc((size_t)count, sizeof(*symbols));
    /* Each merge takes one candidate and adds at most two. */
    g_autofree Candidate *heap = xcalloc(2 * (size_t)count, sizeof(*heap));
    Word word = { symbols, heap, 0 };
    size_t left = 0;

    for (ptrdiff_t i = 0; i < count; i++) {
        symbols[i] = (Symbol){ ids[i], i - 1, i + 1 < count ? i + 1 : NONE };
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        propose(bpe, &word, i);
    }
    while (word.heap_size) {
        Candidate best = heap_pop(&word);
        const Merge *merge = merge_at(bpe, &word, best.position);
        Symbol *symbol = &symbols[best.position];

        if (!merge || merge->rank != best.rank) {
            continue;
        }
        symbol->id = merge->result;
        symbols[symbol->next].id = NONE;
        symbol->next = symbols[symbol->next].next;
        if (symbol->next != NONE) {
            symbols[symbol->next].previous = best.position;
        }
        propose(bpe, &word, symbol->previous);
        propose(bpe, &word, best.position);
    }
    for (ptrdiff_t i = 0; i != NONE; i = symbols[i].next) {
        ids[left++] = symbols[i].id;
    }
    return left;
}

void bpe_encode(const Bpe *bpe, Span word, Ids *ids)
{
    int32_t whole = bpe->ignore_merges ? id_of(bpe, word) : NONE;
    size_t start = ids->count;

    if (whole != NONE) {
        ids_push(ids, whole);
        return;
    }
    spell_in_characters(bpe, word, ids);
    if (ids->count - start > 1) {
        ids->count = start + merge_all(bpe, ids->data + start,
                                       (ptrdiff_t)(ids->count - start));
    }
}
