/* SPDX-License-Identifier: MIT */
/* Calibration: measures the range of each matrix's inputs. */
#include "calibration.h"

enum {
    CHUNK = 256
};

/* Several kinds of text, since each activates different channels. */
static const char builtin_text[] =
    "The ferry left the harbour shortly after dawn, and by noon the island "
    "was a grey line behind us. \"Do you think they'll remember me?\" Marta "
    "asked. I didn't know, so I poured her some tea.\n\n"
    "On Tuesday, 14 March, the city council voted 9-4 to spend $2.7 million "
    "on a new bridge; critics say that traffic has fallen by 18% since 2019.\n"
    "Plants turn water and carbon dioxide into sugar, using energy which "
    "their leaves absorb from sunlight (see Figure 3).\n\n"
    "## Installing\n\n"
    "1. Download the archive and run `make install`.\n"
    "2. If it fails, check your PATH, then try again!\n\n"
    "def mean(values):\n    return sum(values) / len(values)\n\n"
    "for (int i = 0; i < n; i++) { total += x[i] * 0.5; }\n\n"
    "Q: What is 12 times 12? A: It is 144.\n"
    "The tenant shall repair any damage, unless otherwise agreed in writing. "
    "Heat the oil, add two onions and stir until golden. O\xc3\xb9 est la "
    "gare? Das Wetter ist heute sch\xc3\xb6n. "
    "\xe4\xbd\xa0\xe5\xa5\xbd\xe3\x80\x82 Thanks so much, see you soon.\n";

bool calibration_open(Corpus *corpus, const char *path,
                      const Tokenizer *tokenizer, int64_t vocab, Error *err)
{
    return path ? corpus_open(corpus, path, tokenizer, vocab, err)
                : corpus_open_text(corpus, "the built-in calibration text",
                                   builtin_text, tokenizer, vocab, err);
}

bool calibration_run(Corpus *corpus, const ModelConfig *config,
                     const Checkpoint *checkpoint, const Chips *chips,
                     GString *peaks, Error *err)
{
    NetworkOptions shape = {
        .task = TASK_CALIBRATE,
        .dtype = ACCEL_BF16,
        .mesh_axes = chips->count > 1 ? ACCEL_MESH_ALL : 0,
    };
    Network *network = network_build(config, &shape, err);
    SessionOptions options = { 0 };
    Session *session = NULL;
    Score score = { 0 };
    bool ok;

    if (network && windows_capacity(corpus, config, &options.capacity, err)) {
        session = session_open(chips, network, checkpoint, &options, err);
    }
    ok = session && windows_run(corpus, network, session, CHUNK, &score, err) &&
         session_read_peaks(session, peaks, err);
    session_close(session);
    network_free(network);
    return ok;
}
