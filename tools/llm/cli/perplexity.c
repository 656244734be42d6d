/* SPDX-License-Identifier: MIT */
/* accel-llm perplexity: print how well a model predicts a text. */
#include <inttypes.h>
#include <math.h>

#include "cli/commands.h"
#include "cli/model.h"
#include "windows.h"

static bool print_score(Model *model, const Options *options, Score score,
                        Error *err)
{
    double loss = score.loss / (double)score.tokens, perplexity = exp(loss);
    json_auto_t *object = NULL;

    if (!isfinite(perplexity)) {
        return fail(err, "the perplexity is too large to print: e to the %g",
                    loss);
    }
    if (!options->json) {
        printf("perplexity %.4f over %" PRIu64 " tokens\n", perplexity,
               score.tokens);
        return true;
    }
    object = json_pack("{sf sI}", "perplexity", perplexity, "tokens",
                       (json_int_t)score.tokens);
    if (!model_report(model, object, err)) {
        return false;
    }
    json_print(object);
    return true;
}

bool command_perplexity(const Options *options, Error *err)
{
    Corpus corpus = { 0 };
    Score score = { 0 };
    Capacity capacity;
    Model model;
    bool ok = model_read(&model, options, NULL, err) &&
              corpus_open(&corpus, options->file, model.tokenizer,
                          model.config.vocab, err) &&
              windows_capacity(&corpus, &model.config, &capacity, err) &&
              model_start(&model, options, TASK_SCORE, capacity, err) &&
              windows_run(&corpus, model.network, model.session,
                          options->prefill_chunk, &score, err) &&
              print_score(&model, options, score, err);

    corpus_close(&corpus);
    model_free(&model);
    return ok;
}
