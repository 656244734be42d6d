/* SPDX-License-Identifier: MIT */
/*
 * What tokenizer_config.json and its companions change in tokenizer.json. As in
 * transformers, a setting's meaning depends on the tokenizer's class.
 */
#include "tokenizer/overrides.h"

#include "model/files.h"
#include "model/keys.h"
#include "tokenizer/token_list.h"
#include "util/file.h"

#define MARK "\u2581"

typedef enum {
    CLASS_PLAIN, /* it takes tokenizer.json as it is */
    CLASS_BYTE_LEVEL,
    CLASS_LLAMA,
} TokenizerClass;

typedef struct Edit {
    json_t *root;
    json_t *settings; /* tokenizer_config.json, and the special tokens */
    TokenizerClass kind;
    TokenList tokens;
} Edit;

static const KnownKeys token_name_keys[] = {
    { "*_token *_special_tokens" },
    { 0 },
};

static const KnownKeys config_keys[] = {
    { "split_special_tokens fix_mistral_regex", "false" },
    { "errors", "\"replace\"" },
    { "init_inputs", "[]" },
    /* These are read, as are add_bos_token and add_eos_token. */
    { "tokenizer_class add_prefix_space legacy added_tokens_decoder" },
    { .table = token_name_keys },
    /* Nothing here pads or truncates, applies a chat template or has offsets.
     */
    { "model_max_length max_len max_length stride padding* truncation* "
      "pad_to_multiple_of pad_token_type_id chat_template response_schema "
      "response_template use_default_system_prompt trim_offsets "
      "model_input_names return_tensors return_token_type_ids" },
    /* transformers applies these only to other kinds of tokenizer. */
    { "clean_up_tokenization_spaces sp_model_kwargs from_slow "
      "spaces_between_special_tokens" },
    /* Notes on where the files came from. */
    { "name_or_path tokenizer_file full_tokenizer_file vocab_file merges_file "
      "special_tokens_map_file vocab_size backend is_local local_files_only "
      "processor_class use_fast trust_remote_code cache_dir revision "
      "device_map torch_dtype _commit_hash" },
    { 0 },
};

static bool read_if_present(const char *folder, const char *file, json_t **json,
                            Error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s", folder, file);

    /* The usual "model_max_length" is 10^30, written as a whole number. */
    return !file_exists(folder, file) ||
           (*json = keys_read(path, JSON_DECODE_INT_AS_REAL, err));
}

bool overrides_read(Overrides *o, const char *folder, Error *err)
{
    *o = (Overrides){ 0 };
    if (!read_if_present(folder, CONFIG_FILE, &o->model_config, err) ||
        !read_if_present(folder, TOKENIZER_CONFIG_FILE, &o->config, err)) {
        return false;
    }
    /* added_tokens_decoder supersedes the two older files. */
    return field(o->config, "added_tokens_decoder") ||
           (read_if_present(folder, SPECIAL_TOKENS_FILE, &o->special_tokens,
                            err) &&
            read_if_present(folder, ADDED_TOKENS_FILE, &o->added_tokens, err));
}

void overrides_free(Overrides *overrides)
{
    json_decref(overrides->config);
    json_decref(overrides->special_tokens);
    json_decref(overrides->added_tokens);
    json_decref(overrides->model_config);
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(field(object, key));

    return value && streq(value, text);
}

static bool find_class(Edit *edit, const json_t *model_config, Error *err)
{
    static const struct {
        const char *name;
        TokenizerClass kind;
    } classes[] = {
        { "CodeLlamaTokenizer", CLASS_LLAMA },
        { "GPT2Tokenizer", CLASS_BYTE_LEVEL },
        { "LlamaTokenizer", CLASS_LLAMA },
        { "PreTrainedTokenizer", CLASS_PLAIN },
        { "Qwen2Tokenizer", CLASS_BYTE_LEVEL },
        { "TokenizersBackend", CLASS_PLAIN },
    };
    const char *name = has_text(model_config, "model_type", "llama")
                           ? "TokenizersBackend"
                           : "GPT2Tokenizer";

    if (!field_string(model_config, "tokenizer_class", &name, err) ||
        !field_string(edit->settings, "tokenizer_class", &name, err)) {
        return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        g_autofree char *fast = g_strdup_printf("%sFast", classes[i].name);

        if (streq(name, classes[i].name) || streq(name, fast)) {
            edit->kind = classes[i].kind;
            return true;
        }
    }
    error_set(err, "the tokenizer_class \"%s\" is not supported", name);
    return keys_offer_to_ignore("tokenizer_class", err);
}

typedef struct Numbered {
    double id;
    json_t *token;
} Numbered;

static int by_id(const void *a, const void *b)
{
    double x = ((const Numbered *)a)->id, y = ((const Numbered *)b)->id;

    return (x > y) - (x < y);
}

/* `tokens` is a list of [id, token]. */
static bool put_in_order(Edit *edit, const json_t *tokens, Error *err)
{
    size_t count = json_array_size(tokens);
    g_autofree Numbered *sorted = xcalloc(count + 1, sizeof(*sorted));

    for (size_t i = 0; i < count; i++) {
        json_unpack(json_array_get(tokens, i), "[Fo]", &sorted[i].id,
                    &sorted[i].token);
    }
    qsort(sorted, count, sizeof(*sorted), by_id);
    for (size_t i = 0; i < count; i++) {
        if (!token_list_put(&edit->tokens, sorted[i].token, sorted[i].id,
                            err)) {
            return false;
        }
    }
    return true;
}

static bool put_decoder_tokens(Edit *edit, Error *err)
{
    json_t *decoder = field(edit->settings, "added_tokens_decoder"), *token;
    json_auto_t *tokens = json_array();
    const char *id;

    if (decoder && !json_is_object(decoder)) {
        return fail_value(err, "added_tokens_decoder", decoder, "an object");
    }
    json_object_foreach(decoder, id, token)
    {
        if (!*id || id[strspn(id, "0123456789")]) {
            return fail(err, "added_tokens_decoder: \"%s\" is not an id", id);
        }
        json_array_append_new(tokens,
                              json_pack("[IO]", strtoll(id, NULL, 10), token));
    }
    if (!put_in_order(edit, tokens, err)) {
        error_prepend(err, "added_tokens_decoder");
        return keys_offer_to_ignore("added_tokens_decoder", err);
    }
    return true;
}

/* A token is written as its text, or as an object with flags. */
static json_t *content_of(json_t *token)
{
    return json_is_object(token) ? field(token, "content") : token;
}

/* A list of the tokens that the settings name, in transformers' order. */
static json_t *named_tokens(const Edit *edit)
{
    static const char *const usual[] = {
        "bos_token", "eos_token", "unk_token",  "sep_token",
        "pad_token", "cls_token", "mask_token",
    };
    json_t *list = json_array(), *value, *token;
    const char *key, *name;

    for (size_t i = 0; i < G_N_ELEMENTS(usual); i++) {
        json_array_append(list, field(edit->settings, usual[i]));
    }
    json_object_foreach(edit->settings, key, value)
    {
        if (span_ends_with(span_of(key), span_of("_token")) &&
            json_is_string(content_of(value))) {
            json_array_append(list, value);
        }
    }
    json_object_foreach(edit->settings, key, value)
    {
        if (span_ends_with(span_of(key), span_of("_special_tokens"))) {
            json_array_extend(list, value);
            json_object_foreach(value, name, token)
            {
                json_array_append(list, token);
            }
        }
    }
    return list;
}

/* added_tokens.json has only texts and ids; tokenizer.json overrides it. */
static bool put_bare_tokens(Edit *edit, json_t *ids, Error *err)
{
    json_auto_t *tokens = json_array(), *named = named_tokens(edit);
    json_auto_t *special = json_object();
    const char *text;
    json_t *id;

    for (size_t i = 0; i < json_array_size(named); i++) {
        text = json_string_value(content_of(json_array_get(named, i)));
        json_object_set_new(special, text, json_true());
    }
    json_object_foreach(ids, text, id)
    {
        if (!json_is_number(id) || json_number_value(id) < 0) {
            return fail_value(err, text, id, "a token's id");
        }
        if (!field(edit->tokens.by_content, text)) {
            json_array_append_new(
                tokens, json_pack("[O{ss sb}]", id, "content", text, "special",
                                  field(special, text) != NULL));
        }
    }
    return put_in_order(edit, tokens, err);
}

static bool put_named_token(Edit *edit, json_t *token, Error *err)
{
    json_t *content = content_of(token), *entry;
    json_auto_t *fresh = NULL;

    if (!json_is_string(content)) {
        return fail_value(err, "a special token", token, "a string");
    }
    entry = token_list_find(&edit->tokens, content);
    if (entry && edit->kind != CLASS_PLAIN) {
        json_object_set_new(entry, "special", json_true());
    }
    if (entry || !json_string_length(content)) {
        return true;
    }
    fresh = json_is_object(token) ? json_copy(token)
                                  : json_pack("{sO}", "content", content);
    json_object_set_new(fresh, "special", json_true());
    return token_list_put(&edit->tokens, fresh, -1, err);
}

static bool put_named_tokens(Edit *edit, Error *err)
{
    json_auto_t *named = named_tokens(edit);

    for (size_t i = 0; i < json_array_size(named); i++) {
        if (!put_named_token(edit, json_array_get(named, i), err)) {
            return false;
        }
    }
    return true;
}

/*
 * Finds the component of that type: `component`, or a member of its Sequence.
 */
static json_t *find_part(json_t *component, const char *list_key,
                         const char *type)
{
    const json_t *list = field(component, list_key);
    json_t *found = has_text(component, "type", type) ? component : NULL;

    for (size_t i = 0; !found && i < json_array_size(list); i++) {
        found = find_part(json_array_get(list, i), list_key, type);
    }
    return found;
}

/*
 * Versions of transformers disagree on which file wins, so refuse a conflict.
 */
static bool refuse_conflict(const char *key, Error *err)
{
    error_set(err, "\"%s\" contradicts " TOKENIZER_FILE, key);
    return keys_offer_to_ignore(key, err);
}

/* Llama's class makes these parts from its settings, whatever the file has. */
static bool rebuild_llama(Edit *edit, Error *err)
{
    bool legacy = false, prefix = true;

    if (!field_bool(edit->settings, "legacy", &legacy, err) ||
        !field_bool(edit->settings, "add_prefix_space", &prefix, err)) {
        return false;
    }
    json_object_del(edit->root, "normalizer");
    json_object_set_new(edit->root, "pre_tokenizer",
                        json_pack("{ss ss ss sb}", "type", "Metaspace",
                                  "replacement", MARK, "prepend_scheme",
                                  !prefix  ? "never"
                                  : legacy ? "always"
                                           : "first",
                                  "split", false));
    json_object_set_new(edit->root, "decoder",
                        json_pack("{ss s[{ss s{ss} ss} {ss} {ss} {ss ss si}]}",
                                  "type", "Sequence", "decoders", "type",
                                  "Replace", "pattern", "String", MARK,
                                  "content", " ", "type", "ByteFallback",
                                  "type", "Fuse", "type", "Strip", "content",
                                  " ", "start", prefix));
    return true;
}

static bool adds_prefix_space(const json_t *root)
{
    json_t *steps = field(root, "pre_tokenizer");
    const json_t *part = find_part(steps, "pretokenizers", "Metaspace");

    part = part ? part : find_part(steps, "pretokenizers", "ByteLevel");
    return find_part(field(root, "normalizer"), "normalizers", "Prepend") ||
           (part && !json_is_false(field(part, "add_prefix_space")) &&
            !has_text(part, "prepend_scheme", "never"));
}

static bool set_prefix_space(Edit *edit, Error *err)
{
    json_t *byte_level = find_part(field(edit->root, "pre_tokenizer"),
                                   "pretokenizers", "ByteLevel");
    bool stored = adds_prefix_space(edit->root), wanted = stored;

    if (edit->kind == CLASS_LLAMA && !byte_level) {
        return rebuild_llama(edit, err);
    }
    if (!field_bool(edit->settings, "add_prefix_space", &wanted, err)) {
        return false;
    }
    if (edit->kind == CLASS_BYTE_LEVEL && byte_level) {
        json_object_set_new(byte_level, "add_prefix_space",
                            json_boolean(wanted));
        return true;
    }
    return wanted == stored || refuse_conflict("add_prefix_space", err);
}

/* The template of the post-processor; if there is none, a new one. */
static json_t *template_of(json_t *root)
{
    json_t *old = field(root, "post_processor");
    json_t *template = find_part(old, "processors", "TemplateProcessing");

    if (!template) {
        template = json_pack("{ss s[{s{}}] s{}}", "type", "TemplateProcessing",
                             "single", "Sequence", "special_tokens");
        json_object_set_new(root, "post_processor",
                            json_pack("{ss s[O*o]}", "type", "Sequence",
                                      "processors", old, template));
    }
    return template;
}

/*
 * Applies add_bos_token to the template's start, or add_eos_token to its end.
 */
static bool set_template_end(Edit *edit, const char *key, bool first,
                             Error *err)
{
    const char *name = key + strlen("add_");
    json_t *template = template_of(edit->root);
    json_t *items = field(template, "single");
    size_t count = json_array_size(items), end = first ? 0 : count - 1;
    bool stored = field(json_array_get(items, end), "SpecialToken");
    bool wanted = stored;
    json_t *content = content_of(field(edit->settings, name)), *token;

    if (!field_bool(edit->settings, key, &wanted, err)) {
        return false;
    }
    if (wanted == stored) {
        return true;
    }
    if (edit->kind != CLASS_LLAMA) {
        return refuse_conflict(key, err);
    }
    if (!wanted) {
        json_array_remove(items, end);
        return true;
    }
    token = token_list_find(&edit->tokens, content);
    if (!token) {
        return fail(err, "\"%s\" is true, but there is no \"%s\"", key, name);
    }
    json_object_set_new(field(template, "special_tokens"), name,
                        json_pack("{s[O]}", "ids", field(token, "id")));
    json_array_insert_new(items, first ? 0 : count,
                          json_pack("{s{ss}}", "SpecialToken", "id", name));
    return true;
}

static bool apply(Edit *edit, const Overrides *o, Error *err)
{
    if (!token_list_open(&edit->tokens, edit->root, err)) {
        return fail_in(err, TOKENIZER_FILE);
    }
    if (!keys_check_file(o->special_tokens, token_name_keys, err)) {
        return fail_in(err, SPECIAL_TOKENS_FILE);
    }
    json_object_update(edit->settings, o->config);
    json_object_update(edit->settings, o->special_tokens);
    if (!put_bare_tokens(edit, o->added_tokens, err)) {
        return fail_in(err, ADDED_TOKENS_FILE);
    }
    return (keys_check_file(o->config, config_keys, err) &&
            find_class(edit, o->model_config, err) &&
            put_decoder_tokens(edit, err) && put_named_tokens(edit, err) &&
            set_prefix_space(edit, err) &&
            set_template_end(edit, "add_bos_token", true, err) &&
            set_template_end(edit, "add_eos_token", false, err)) ||
           fail_in(err, TOKENIZER_CONFIG_FILE);
}

bool overrides_apply(const Overrides *overrides, json_t *root, Error *err)
{
    Edit edit = { .root = root, .settings = json_object() };
    bool ok = apply(&edit, overrides, err);

    token_list_free(&edit.tokens);
    json_decref(edit.settings);
    return ok;
}
