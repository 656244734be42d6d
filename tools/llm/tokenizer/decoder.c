/* SPDX-License-Identifier: MIT */
/*
 * From tokens back to text, one token at a time.
 *
 * Not every chain of decoders can be streamed. These can: ByteLevel alone, or
 * any of Replace or Metaspace, ByteFallback, Fuse, Strip, in that order.
 */
#include "tokenizer/decoder.h"

#include <ctype.h>

#include "tokenizer/component.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/unicode.h"
#include "util/utf8.h"

enum {
    START,
    REPLACED,
    BYTES_JOINED,
    FUSED,
    FINISHED
};

/* Advances to `stage`, if the current one is from `earliest` to `latest`. */
static bool advance(Decoder *decoder, int earliest, int latest, int stage,
                    Error *err)
{
    if (decoder->stage < earliest || decoder->stage > latest) {
        return fail(err, "it is not supported at this place in the sequence");
    }
    decoder->stage = stage;
    return true;
}

static bool parse_byte_level(void *target, const json_t *json, Error *err)
{
    Decoder *decoder = target;

    decoder->byte_level = true;
    return advance(decoder, START, START, FINISHED, err);
}

static bool parse_replace(void *target, const json_t *json, Error *err)
{
    const json_t *from = field(field(json, "pattern"), "String");
    const json_t *to = field_required(json, "content", JSON_STRING, err);
    Decoder *decoder = target;

    if (!json_string_length(from)) {
        return fail_value(err, "pattern", field(json, "pattern"), "a String");
    }
    decoder->from = json_span(from);
    decoder->to = json_span(to);
    return to && advance(decoder, START, START, REPLACED, err);
}

static bool parse_metaspace(void *target, const json_t *json, Error *err)
{
    Decoder *decoder = target;
    Metaspace metaspace;

    if (!metaspace_parse(&metaspace, json, err)) {
        return false;
    }
    decoder->from = metaspace.mark;
    decoder->to = span_of(" ");
    decoder->bare_first = metaspace.prepend;
    return advance(decoder, START, START, REPLACED, err);
}

static bool parse_byte_fallback(void *target, const json_t *json, Error *err)
{
    Decoder *decoder = target;

    decoder->byte_fallback = true;
    return advance(decoder, START, REPLACED, BYTES_JOINED, err);
}

static bool parse_fuse(void *decoder, const json_t *json, Error *err)
{
    return advance(decoder, START, BYTES_JOINED, FUSED, err);
}

static bool parse_strip(void *target, const json_t *json, Error *err)
{
    const json_t *content = field_required(json, "content", JSON_STRING, err);
    Decoder *decoder = target;
    int64_t start = 0, stop = 0;

    if (!content || !field_int(json, "start", 0, 1, &start, err) ||
        !field_int(json, "stop", 0, 0, &stop, err)) {
        return false;
    }
    if (start) {
        decoder->strip = json_span(content);
    }
    return advance(decoder, FUSED, FUSED, FINISHED, err);
}

bool decoder_parse(Decoder *decoder, const json_t *root, Error *err)
{
    static const ComponentType types[] = {
        { "ByteFallback", parse_byte_fallback },
        { "ByteLevel", parse_byte_level, BYTE_LEVEL_KEYS },
        { "Fuse", parse_fuse },
        { "Metaspace", parse_metaspace, METASPACE_KEYS },
        { "Replace", parse_replace, REPLACE_KEYS },
        { "Strip", parse_strip, "content start stop" },
        { NULL, NULL },
    };

    return field_required(root, "decoder", JSON_OBJECT, err) &&
           component_parse(root, "decoder", "decoders", types, decoder, err);
}

static void emit(const Decoder *decoder, TextStream *stream, Span text)
{
    if (!text.size) {
        return;
    }
    if (!stream->has_text && decoder->strip.size &&
        span_starts_with(text, decoder->strip)) {
        text = span_slice(text, decoder->strip.size, text.size);
    }
    stream->has_text = true;
    string_append(stream->text, text);
}

static void replace_all(GString *out, Span text, Span from, Span to)
{
    for (size_t at = 0; at < text.size;) {
        Span rest = span_slice(text, at, text.size);
        bool found = from.size && span_starts_with(rest, from);

        string_append(out, found ? to : span_slice(rest, 0, 1));
        at += found ? from.size : 1;
    }
}

static bool is_byte_token(Span token)
{
    return token.size == strlen("<0xFF>") &&
           span_starts_with(token, span_of("<0x")) &&
           isxdigit((unsigned char)token.data[3]) &&
           isxdigit((unsigned char)token.data[4]) && token.data[5] == '>';
}

static void push_byte_level(TextStream *stream, Span token)
{
    GString *held = stream->held;
    size_t used;

    bytes_from_printable(held, token);
    used = utf8_append_lossy(stream->text, string_span(held), false);
    g_string_erase(held, 0, (gssize)used);
}

void decoder_push(const Decoder *decoder, TextStream *stream, Span token)
{
    bool bare = decoder->bare_first && !stream->has_token;
    g_autoptr(GString) text = g_string_new(NULL);

    stream->has_token = true;
    if (decoder->byte_level) {
        push_byte_level(stream, token);
        return;
    }
    replace_all(text, token, decoder->from, bare ? span_of("") : decoder->to);
    if (decoder->byte_fallback && is_byte_token(string_span(text))) {
        g_string_append_c(stream->held,
                          (char)strtoul(text->str + strlen("<0x"), NULL, 16));
        return;
    }
    decoder_flush(decoder, stream);
    emit(decoder, stream, string_span(text));
}

void decoder_flush(const Decoder *decoder, TextStream *stream)
{
    Span held = string_span(stream->held);

    if (decoder->byte_level) {
        utf8_append_lossy(stream->text, held, true);
    } else if (utf8_valid_size(held) == held.size) {
        emit(decoder, stream, held);
    } else {
        /* ByteFallback replaces every byte of a run that is not valid UTF-8. */
        for (size_t i = 0; i < held.size; i++) {
            emit(decoder, stream, span_of(UTF8_REPLACEMENT));
        }
    }
    g_string_truncate(stream->held, 0);
}

TextStream text_stream_new(void)
{
    return (TextStream){ .text = g_string_new(NULL),
                         .held = g_string_new(NULL) };
}

void text_stream_free(TextStream *stream)
{
    g_string_free(stream->text, TRUE);
    g_string_free(stream->held, TRUE);
}
