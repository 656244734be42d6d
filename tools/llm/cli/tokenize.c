/* SPDX-License-Identifier: MIT */
/* accel-llm tokenize: print a prompt's ids. It needs no device. */
#include "cli/commands.h"
#include "cli/prompt.h"
#include "hub/hub.h"

static void print_json(const Tokenizer *tokenizer, const Ids *ids)
{
    json_auto_t *result = NULL;
    TextStream stream = text_stream_new();

    tokenizer_decode_all(tokenizer, &stream, ids);
    result = json_pack("{so ss%}", "ids", json_from_ids(ids), "text",
                       string_span(stream.text).data, stream.text->len);
    json_print(result);
    text_stream_free(&stream);
}

static void print_plain(const Ids *ids)
{
    for (size_t i = 0; i < ids->count; i++) {
        printf("%s%d", i ? "," : "", ids->data[i]);
    }
    putchar('\n');
}

bool command_tokenize(const Options *options, Error *err)
{
    g_autofree char *folder =
        hub_locate(options->model, options->revision, HUB_IF_MISSING, err);
    Tokenizer *tokenizer = folder ? tokenizer_read(folder, err) : NULL;
    autoids Ids ids = { 0 };
    bool ok = tokenizer && prompt_read(options, tokenizer, &ids, err);

    if (ok && options->json) {
        print_json(tokenizer, &ids);
    } else if (ok) {
        print_plain(&ids);
    }
    tokenizer_free(tokenizer);
    return ok;
}
