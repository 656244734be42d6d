/* SPDX-License-Identifier: MIT */
/*
 * Text to ids and back, as tokenizer.json describes it.
 *
 * Text passes through: added tokens, the normalizer, the added tokens that are
 * marked "normalized", the pre-tokenizer, and BPE.
 */
#include "tokenizer/tokenizer.h"

#include "model/files.h"
#include "model/keys.h"
#include "tokenizer/added.h"
#include "tokenizer/bpe.h"
#include "tokenizer/component.h"
#include "util/utf8.h"

/* Finding added tokens costs the text's length times this, at worst. */
enum {
    MAX_ADDED_TOKEN_SIZE = 1024,
    MAX_TEMPLATE_IDS = 1024
};

struct Tokenizer {
    json_t *root;      /* owns the strings that the parts point to */
    json_t *spellings; /* of normalized added tokens */
    AddedTokens raw_tokens, normalized_tokens;
    Pipeline normalizer, pre_tokenizer;
    Bpe *bpe;
    Ids before, after; /* added around every text */
    Decoder decoder;
    Span *tokens; /* by id; no data where there is no text */
    size_t token_count, token_capacity;
};

typedef struct Encoding {
    const Tokenizer *tokenizer;
    Ids *ids;
} Encoding;

static void set_token(Tokenizer *tokenizer, size_t id, Span token)
{
    tokenizer->tokens = array_reserve(
        tokenizer->tokens, &tokenizer->token_capacity, id + 1, sizeof(token));
    while (tokenizer->token_count <= id) {
        tokenizer->tokens[tokenizer->token_count++] = (Span){ NULL, 0 };
    }
    tokenizer->tokens[id] = token;
}

static bool parse_model(Tokenizer *tokenizer, Error *err)
{
    json_t *model = field_required(tokenizer->root, "model", JSON_OBJECT, err);
    json_t *vocab = field(model, "vocab"), *id;
    const char *token;

    if (!model) {
        return false;
    }
    tokenizer->bpe = bpe_parse(model, err);
    if (!tokenizer->bpe) {
        return fail_in(err, "model");
    }
    json_object_foreach(vocab, token, id)
    {
        set_token(tokenizer, (size_t)json_integer_value(id), span_of(token));
    }
    return true;
}

static bool collect(void *buffer, Piece piece, Error *err)
{
    string_append(buffer, piece.text);
    return true;
}

static bool parse_added_token(Tokenizer *tokenizer, const json_t *json,
                              Error *err)
{
    json_t *content = field_required(json, "content", JSON_STRING, err);
    bool special = false, normalized = false;
    g_autoptr(GString) text = g_string_new(NULL);
    AddedToken token = { 0 };
    Span spelling;
    int64_t id = 0;

    if (!content || !field_int(json, "id", 0, MAX_TOKEN_ID, &id, err) ||
        !field_bool(json, "special", &special, err) ||
        !field_bool(json, "normalized", &normalized, err) ||
        !field_bool(json, "single_word", &token.single_word, err) ||
        !field_bool(json, "lstrip", &token.lstrip, err) ||
        !field_bool(json, "rstrip", &token.rstrip, err)) {
        return false;
    }
    token.id = (int32_t)id;
    spelling = json_span(content);
    if (normalized) {
        if (!pipeline_run(&tokenizer->normalizer, (Piece){ spelling, true },
                          collect, text, err)) {
            return false;
        }
        /* The token also decodes to this spelling, so keep the string. */
        spelling = string_span(text);
        content = json_stringn_nocheck(spelling.size ? spelling.data : "",
                                       spelling.size);
        json_array_append_new(tokenizer->spellings, content);
        spelling = json_span(content);
    }
    set_token(tokenizer, (size_t)id, special ? (Span){ NULL, 0 } : spelling);
    if (spelling.size > MAX_ADDED_TOKEN_SIZE) {
        return fail(err, "it is longer than %d bytes", MAX_ADDED_TOKEN_SIZE);
    }
    if (spelling.size) {
        added_tokens_insert(normalized ? &tokenizer->normalized_tokens
                                       : &tokenizer->raw_tokens,
                            spelling, token);
    }
    return true;
}

static bool parse_added_tokens(Tokenizer *tokenizer, Error *err)
{
    const json_t *list = field(tokenizer->root, "added_tokens");

    tokenizer->spellings = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!parse_added_token(tokenizer, json_array_get(list, i), err)) {
            return fail_in(err, "added_tokens[%zu]", i);
        }
    }
    return true;
}

/* Appends the ids that one item of a template names. */
static bool parse_special(const json_t *template, const json_t *item, Ids *ids,
                          Error *err)
{
    const char *name =
        json_string_value(field(field(item, "SpecialToken"), "id"));
    const json_t *list =
        name ? field(field(field(template, "special_tokens"), name), "ids")
             : NULL;

    if (!json_is_array(list)) {
        return fail_value(err, "single", item, "one of the special_tokens");
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *id = json_array_get(list, i);

        if (!json_is_within(id, 0, MAX_TOKEN_ID)) {
            return fail_value(err, name, id, "a token's id");
        }
        ids_push(ids, (int32_t)json_integer_value(id));
    }
    return ids->count <= MAX_TEMPLATE_IDS ||
           fail(err, "it adds more than %d ids", MAX_TEMPLATE_IDS);
}

static bool parse_template(void *target, const json_t *json, Error *err)
{
    const json_t *items = field_required(json, "single", JSON_ARRAY, err);
    Tokenizer *tokenizer = target;
    size_t texts = 0;

    if (!items) {
        return false;
    }
    if (tokenizer->before.count || tokenizer->after.count) {
        return fail(err, "a second template is not supported");
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        Ids *side = texts ? &tokenizer->after : &tokenizer->before;

        if (field(item, "Sequence")) {
            texts++;
        } else if (!parse_special(json, item, side, err)) {
            return false;
        }
    }
    return texts == 1 ||
           fail(err, "\"single\" holds the text %zu times, not once", texts);
}

/*
 * ByteLevel only adjusts tokens' offsets in the text, which nothing here uses.
 */
static bool skip_byte_level(void *target, const json_t *json, Error *err)
{
    return true;
}

static bool parse_parts(Tokenizer *tokenizer, Error *err)
{
    static const ComponentType post_processors[] = {
        { "ByteLevel", skip_byte_level, BYTE_LEVEL_KEYS },
        { "TemplateProcessing", parse_template, "single pair special_tokens" },
        { 0 },
    };
    const json_t *root = tokenizer->root;

    return pipeline_parse_normalizer(&tokenizer->normalizer, root, err) &&
           pipeline_parse_pre_tokenizer(&tokenizer->pre_tokenizer, root, err) &&
           parse_added_tokens(tokenizer, err) &&
           component_parse(root, "post_processor", "processors",
                           post_processors, tokenizer, err) &&
           decoder_parse(&tokenizer->decoder, root, err);
}

Tokenizer *tokenizer_parse(json_t *root, const Overrides *overrides, Error *err)
{
    static const KnownKeys keys[] = {
        { "model added_tokens normalizer pre_tokenizer post_processor "
          "decoder" },
        /* transformers turns these off, unless a call asks for them. */
        { "padding truncation" },
        { "version", "\"1.0\"" },
        { 0 },
    };
    Tokenizer *tokenizer = xcalloc(1, sizeof(*tokenizer));

    tokenizer->root = json_incref(root);
    if (((keys_check_file(root, keys, err) && parse_model(tokenizer, err)) ||
         fail_in(err, TOKENIZER_FILE)) &&
        overrides_apply(overrides, root, err) &&
        (parse_parts(tokenizer, err) || fail_in(err, TOKENIZER_FILE))) {
        return tokenizer;
    }
    tokenizer_free(tokenizer);
    return NULL;
}

Tokenizer *tokenizer_read(const char *folder, Error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s", folder, TOKENIZER_FILE);
    json_auto_t *root = keys_read(path, 0, err);
    Tokenizer *tokenizer = NULL;
    Overrides overrides = { 0 };

    if (root && overrides_read(&overrides, folder, err)) {
        tokenizer = tokenizer_parse(root, &overrides, err);
        if (!tokenizer) {
            error_prepend(err, "%s", folder);
        }
    }
    overrides_free(&overrides);
    return tokenizer;
}

void tokenizer_free(Tokenizer *tokenizer)
{
    if (!tokenizer) {
        return;
    }
    added_tokens_free(&tokenizer->raw_tokens);
    added_tokens_free(&tokenizer->normalized_tokens);
    pipeline_free(&tokenizer->normalizer);
    pipeline_free(&tokenizer->pre_tokenizer);
    bpe_free(tokenizer->bpe);
    ids_free(&tokenizer->before);
    ids_free(&tokenizer->after);
    free(tokenizer->tokens);
    json_decref(tokenizer->spellings);
    json_decref(tokenizer->root);
    free(tokenizer);
}

static bool encode_word(void *opaque, Piece word, Error *err)
{
    Encoding *encoding = opaque;

    bpe_encode(encoding->tokenizer->bpe, word.text, encoding->ids);
    return true;
}

static bool cut_into_words(void *opaque, Piece piece, Error *err)
{
    Encoding *encoding = opaque;

    return pipeline_run(&encoding->tokenizer->pre_tokenizer, piece, encode_word,
                        encoding, err);
}

static bool find_normalized_tokens(void *opaque, Piece piece, Error *err)
{
    Encoding *encoding = opaque;

    return added_tokens_split(&encoding->tokenizer->normalized_tokens, piece,
                              encoding->ids, cut_into_words, encoding, err);
}

static bool normalize(void *opaque, Piece piece, Error *err)
{
    Encoding *encoding = opaque;

    return pipeline_run(&encoding->tokenizer->normalizer, piece,
                        find_normalized_tokens, encoding, err);
}

static bool encode_bare(const Tokenizer *tokenizer, Span text, Ids *ids,
                        Error *err)
{
    Encoding encoding = { tokenizer, ids };
    size_t valid = utf8_valid_size(text);

    if (valid < text.size) {
        return fail(err, "the text is not UTF-8: byte 0x%02x at offset %zu",
                    (uint8_t)text.data[valid], valid);
    }
    return added_tokens_split(&tokenizer->raw_tokens, (Piece){ text, true },
                              ids, normalize, &encoding, err);
}

void tokenizer_begin(const Tokenizer *tokenizer, Ids *ids)
{
    ids_append(ids, &tokenizer->before);
}

bool tokenizer_encode(const Tokenizer *tokenizer, Span text, Ids *ids,
                      Error *err)
{
    tokenizer_begin(tokenizer, ids);
    if (!encode_bare(tokenizer, text, ids, err)) {
        return false;
    }
    ids_append(ids, &tokenizer->after);
    return true;
}

bool tokenizer_continue(const Tokenizer *tokenizer, Span context, Span text,
                        Ids *ids, Error *err)
{
    autoids Ids known = { 0 };
    autoids Ids all = { 0 };
    g_autoptr(GString) joined = g_string_new(NULL);
    size_t shared = 0;

    string_append(joined, context);
    string_append(joined, text);
    if (!encode_bare(tokenizer, context, &known, err) ||
        !encode_bare(tokenizer, string_span(joined), &all, err)) {
        return false;
    }
    while (shared < MIN(known.count, all.count) &&
           known.data[shared] == all.data[shared]) {
        shared++;
    }
    if (shared < known.count) {
        /* A token spans the boundary, so encode the text without context. */
        return encode_bare(tokenizer, text, ids, err);
    }
    while (shared < all.count) {
        ids_push(ids, all.data[shared++]);
    }
    return true;
}

void tokenizer_decode(const Tokenizer *tokenizer, TextStream *stream,
                      int32_t id)
{
    if ((size_t)id < tokenizer->token_count && tokenizer->tokens[id].data) {
        decoder_push(&tokenizer->decoder, stream, tokenizer->tokens[id]);
    }
}

void tokenizer_decode_all(const Tokenizer *tokenizer, TextStream *stream,
                          const Ids *ids)
{
    for (size_t i = 0; i < ids->count; i++) {
        tokenizer_decode(tokenizer, stream, ids->data[i]);
    }
    tokenizer_flush(tokenizer, stream);
}

void tokenizer_flush(const Tokenizer *tokenizer, TextStream *stream)
{
    decoder_flush(&tokenizer->decoder, stream);
}
