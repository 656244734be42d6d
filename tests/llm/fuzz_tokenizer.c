/* SPDX-License-Identifier: MIT */
/* Any tokenizer.json is either refused or turns any ids into valid UTF-8. */
#include "fuzz.h"
#include "tokenizer/tokenizer.h"
#include "util/utf8.h"

#define ADDED_TOKENS                                                    \
    "'added_tokens': [{'id': 6, 'content': '<s>', 'special': true,"     \
    " 'lstrip': true}, {'id': 7, 'content': 'b a', 'normalized': true," \
    " 'rstrip': true, 'single_word': true}]"

/* The other files, which the test takes out of the document. */
#define OVERRIDES(class)                                                     \
    "'config': {'tokenizer_class': '" class                                  \
        "', 'add_prefix_space': true,"                                       \
        " 'add_bos_token': false, 'add_eos_token': false, 'legacy': true,"   \
        " 'bos_token': {'content': '<s>'}, 'extra_special_tokens': ['x'],"   \
        " 'added_tokens_decoder': {'9': {'content': 'y', 'lstrip': true}}}," \
        " 'map': {'eos_token': 'a'}, 'bare': {'z': 8}, "

static const char *const samples[] = {
    "{" OVERRIDES("GPT2Tokenizer") ADDED_TOKENS
    ", 'normalizer': {'type': 'NFKC'},"
    " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': ["
    "  {'type': 'Split', 'pattern': {'Regex': 'a*|\\\\s+'},"
    "   'behavior': 'Isolated'},"
    "  {'type': 'Digits', 'individual_digits': true},"
    "  {'type': 'ByteLevel', 'add_prefix_space': true, 'use_regex': true}]},"
    " 'decoder': {'type': 'ByteLevel'},"
    " 'model': {'ignore_merges': true, 'merges': ['a a', 'aa b'], 'vocab':"
    "  {'a': 0, 'b': 1, 'aa': 2, 'aab': 3, '\\u00e2': 4, '\\u0122': 5}}}",

    "{" OVERRIDES("LlamaTokenizer") ADDED_TOKENS
    ", 'model': {'merges': [],"
    " 'vocab': {'a': 0, 'b': 1, 'c': 2, 'd': 3, 'e': 4, '\\u2581': 5}}}",

    "{" ADDED_TOKENS ", 'normalizer': {'type': 'Sequence', 'normalizers': ["
    "  {'type': 'Prepend', 'prepend': '_'},"
    "  {'type': 'Replace', 'pattern': {'Regex': ' +'}, 'content': '_'}]},"
    " 'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_',"
    "  'prepend_scheme': 'first', 'split': true},"
    " 'post_processor': {'type': 'TemplateProcessing', 'single':"
    "  [{'SpecialToken': {'id': 's'}}, {'Sequence': {}}],"
    "  'special_tokens': {'s': {'ids': [6]}}},"
    " 'decoder': {'type': 'Sequence', 'decoders': ["
    "  {'type': 'Replace', 'pattern': {'String': '_'}, 'content': ' '},"
    "  {'type': 'ByteFallback'}, {'type': 'Fuse'},"
    "  {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}]},"
    " 'model': {'unk_token': '?', 'fuse_unk': true, 'byte_fallback': true,"
    "  'merges': [['_', 'a']], 'vocab':"
    "  {'?': 0, '_': 1, 'a': 2, '_a': 3, '<0xC3>': 4, '<0xA9>': 5}}}",
};

static void exercise(const Tokenizer *tokenizer, Span input)
{
    g_autoptr(GString) text = g_string_new(NULL);
    TextStream stream = text_stream_new();
    autoids Ids ids = { 0 };
    Error err;

    utf8_append_lossy(text, input, true);
    tokenizer_encode(tokenizer, string_span(text), &ids, &err);
    for (size_t i = 0; i < input.size; i++) {
        ids_push(&ids, input.data[i] & 15);
    }
    for (size_t i = 0; i <= ids.count; i++) {
        if (i < ids.count) {
            tokenizer_decode(tokenizer, &stream, ids.data[i]);
        } else {
            tokenizer_flush(tokenizer, &stream);
        }
        require(utf8_valid_size(string_span(stream.text)) == stream.text->len);
        g_string_truncate(stream.text, 0);
    }
    text_stream_free(&stream);
}

static json_t *take(json_t *document, const char *key)
{
    json_t *member = json_incref(json_object_get(document, key));

    json_object_del(document, key);
    return member;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Span input = { (const char *)data, size };
    json_auto_t *json = fuzz_document(samples, G_N_ELEMENTS(samples), &input);
    Overrides overrides = { take(json, "config"), take(json, "map"),
                            take(json, "bare") };
    Error err;
    Tokenizer *tokenizer = tokenizer_parse(json, &overrides, &err);

    if (tokenizer) {
        exercise(tokenizer, input);
    }
    tokenizer_free(tokenizer);
    overrides_free(&overrides);
    return 0;
}
