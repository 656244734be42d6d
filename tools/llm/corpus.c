/* SPDX-License-Identifier: MIT */
/*
 * Tokenizes a text of any size in pieces. Pieces end between words or lines,
 * which are token boundaries too, so the ids equal those of the whole text.
 */
#include "corpus.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/utf8.h"

enum {
    BLOCK_SIZE = 16 << 10,
    /* Text that is this long without a break is cut anyway. */
    LONGEST_PIECE = 1 << 20,
};

static bool begin(Corpus *corpus, const char *name, FILE *file,
                  const Tokenizer *tokenizer, int64_t vocab, Error *err)
{
    *corpus = (Corpus){
        .name = name,
        .tokenizer = tokenizer,
        .vocab = vocab,
        .file = file,
        .mark = g_string_new(NULL),
        .text = g_string_new(NULL),
        .context = g_string_new(NULL),
        .line = 1,
    };
    if (!file) {
        return fail(err, "cannot open %s: %s", name, strerror(errno));
    }
    if (!corpus_fill(corpus, 2, err)) {
        return false;
    }
    return corpus->ids.count >= 2 ||
           fail(err, "%s needs at least 2 tokens, and has %zu", name,
                corpus->ids.count);
}

bool corpus_open(Corpus *corpus, const char *path, const Tokenizer *tokenizer,
                 int64_t vocab, Error *err)
{
    struct stat status;

    if (streq(path, "-")) {
        return begin(corpus, "standard input", stdin, tokenizer, vocab, err);
    }
    if (!begin(corpus, path, fopen(path, "re"), tokenizer, vocab, err)) {
        return false;
    }
    corpus->size = stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    return true;
}

bool corpus_open_text(Corpus *corpus, const char *name, const char *text,
                      const Tokenizer *tokenizer, int64_t vocab, Error *err)
{
    return begin(corpus, name, fmemopen((char *)text, strlen(text), "r"),
                 tokenizer, vocab, err);
}

static void close_file(Corpus *corpus)
{
    if (corpus->file && corpus->file != stdin) {
        fclose(corpus->file);
    }
    corpus->file = NULL;
}

void corpus_close(Corpus *corpus)
{
    close_file(corpus);
    ids_free(&corpus->ids);
    if (corpus->text) {
        g_string_free(corpus->mark, TRUE);
        g_string_free(corpus->text, TRUE);
        g_string_free(corpus->context, TRUE);
    }
}

static void read_bytes(Corpus *corpus, GString *block, size_t size)
{
    size_t got = fread(string_extend(block, size), 1, size, corpus->file);

    g_string_truncate(block, block->len - size + got);
    corpus->offset += got;
}

static bool ends_in_high_surrogate(const GString *block)
{
    bool little_endian = block->str[0] == '\xff';

    return (block->str[block->len - (little_endian ? 1 : 2)] & 0xfc) == 0xd8;
}

/* Each UTF-16 block is converted alone, with the byte order mark prepended. */
static bool read_block(Corpus *corpus, Error *err)
{
    g_autoptr(GString) block = g_string_new(NULL);
    bool first = corpus->offset == 0;

    string_append(block, string_span(corpus->mark));
    read_bytes(corpus, block, BLOCK_SIZE);
    if (first && text_is_utf16(string_span(block))) {
        string_append(corpus->mark, (Span){ block->str, 2 });
    }
    if (corpus->mark->len && ends_in_high_surrogate(block)) {
        read_bytes(corpus, block, 2);
    }
    if (ferror(corpus->file)) {
        return fail(err, "cannot read %s: %s", corpus->name, strerror(errno));
    }
    if (feof(corpus->file)) {
        close_file(corpus);
    }
    if (first || corpus->mark->len) {
        text_remove_bom(block);
    }
    string_append(corpus->text, string_span(block));
    return true;
}

/*
 * Whether `at` is before a space between two words, or after a single line
 * break between two words.
 */
static bool is_break(const unsigned char *text, size_t at)
{
    if (text[at] == ' ') {
        return !isspace(text[at - 1]) && !isspace(text[at + 1]);
    }
    return text[at - 1] == '\n' && !isspace(text[at]) &&
           !isspace(text[at - (text[at - 2] == '\r' ? 3 : 2)]);
}

/* The size of the next piece, or 0 if more must be read first. */
static size_t find_end(Span text, bool *at_break)
{
    size_t at = text.size < 2 ? 0 : text.size - 2;

    for (*at_break = true; at >= 3; at--) {
        if (is_break((const unsigned char *)text.data, at)) {
            return at;
        }
    }
    *at_break = false;
    if (text.size < LONGEST_PIECE) {
        return 0;
    }
    at = text.size - 1;
    while (at > text.size - 4 &&
           ((text.data[at] & 0xc0) == 0x80 || text.data[at] == '\n')) {
        at--;
    }
    return at;
}

static bool count_lines(Corpus *corpus, Span piece, Error *err)
{
    size_t valid = utf8_valid_size(piece);

    for (size_t at = 0; at < valid; at++) {
        corpus->line += piece.data[at] == '\n';
    }
    return valid == piece.size ||
           fail(err, "%s: line %zu: the text is not UTF-8: byte 0x%02x",
                corpus->name, corpus->line, (uint8_t)piece.data[valid]);
}

static bool encode(Corpus *corpus, size_t size, bool at_break, Error *err)
{
    GString *text = corpus->text;
    g_autoptr(GString) piece = g_string_new(NULL);
    size_t known = corpus->ids.count, last;

    string_append(piece, span_slice(string_span(text), 0, size));
    g_string_erase(text, 0, (gssize)size);
    text_remove_carriage_returns(piece);
    if (!count_lines(corpus, string_span(piece), err)) {
        return false;
    }
    if (!corpus->begun) {
        tokenizer_begin(corpus->tokenizer, &corpus->ids);
        corpus->begun = true;
    }
    if (!tokenizer_continue(corpus->tokenizer, string_span(corpus->context),
                            string_span(piece), &corpus->ids, err)) {
        return fail_in(err, "%s", corpus->name);
    }
    g_string_truncate(corpus->context, 0);
    if (at_break) {
        last = piece->len;
        utf8_previous(string_span(piece), &last);
        string_append(corpus->context,
                      span_slice(string_span(piece), last, piece->len));
    }
    for (size_t i = known; i < corpus->ids.count; i++) {
        if (corpus->ids.data[i] >= corpus->vocab) {
            return fail(err,
                        "%s has the token id %d, but the model's vocabulary "
                        "has %" PRId64 " tokens",
                        corpus->name, corpus->ids.data[i], corpus->vocab);
        }
    }
    return true;
}

bool corpus_fill(Corpus *corpus, size_t count, Error *err)
{
    while (corpus->file && corpus->ids.count < count) {
        bool at_break = false;
        size_t size;

        if (!read_block(corpus, err)) {
            return false;
        }
        size = corpus->file ? find_end(string_span(corpus->text), &at_break)
                            : corpus->text->len;
        if (size && !encode(corpus, size, at_break, err)) {
            return false;
        }
    }
    return true;
}

void corpus_drop(Corpus *corpus, size_t count)
{
    Ids *ids = &corpus->ids;

    ids->count -= count;
    memmove(ids->data, ids->data + count, ids->count * sizeof(*ids->data));
}
