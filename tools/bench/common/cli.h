/* SPDX-License-Identifier: MIT */
/* The command line that accel-bench and its peer on the host share. */
#ifndef BENCH_CLI_H
#define BENCH_CLI_H

#include <stdbool.h>
#include <stdint.h>

#include "../../common/count.h"
#include "../../common/fail.h"
#include "../../common/mesh.h"

/* Which of B's dimensions is contiguous: N in "kn", K in "nk". */
typedef enum Layout {
    LAYOUT_KN,
    LAYOUT_NK,
} Layout;

typedef enum Direction {
    DIRECTION_D2D,
    DIRECTION_H2D,
    DIRECTION_D2H,
} Direction;

typedef enum StreamKind {
    STREAM_KERNEL,
    STREAM_USER,
    STREAM_POLL,
} StreamKind;

/* Those that sum come first, and then those that every rank has a part in. */
typedef enum Collective {
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_SEND_RECEIVE,
} Collective;

typedef struct Shape {
    uint64_t m, n, k;
} Shape;

/* A convolution: the image's side and channels, then the filters'. */
typedef struct Layer {
    uint64_t side, in, out, window, stride, groups;
} Layer;

typedef enum Scenario {
    SCENARIO_OFFLINE,
    SCENARIO_POISSON,
} Scenario;

typedef struct Range {
    unsigned least, most;
} Range;

#define MAX_LEVELS 32

/* What `serve` asks of a server. */
typedef struct Load {
    const char *url, *model, *plot;
    Scenario scenario;
    double rate;
    unsigned concurrency[MAX_LEVELS]; /* ascending */
    size_t levels;
    unsigned requests, seed, timeout;
    Range input, output;
    bool ignore_eos;
} Load;

typedef struct Options {
    enum accel_dtype dtype;
    Shape shape;
    Layer layer;
    Layout layout;
    Direction direction;
    StreamKind stream;
    Load load;
    Collective collective;
    struct accel_mesh mesh; /* all zeros if none is given */
    uint64_t size, min_size, max_size;
    unsigned device;
    unsigned rounds;
    unsigned buffers;
    const char *profile;
    bool timing_only;
    bool long_job;
    bool json;
} Options;

typedef enum Option {
    OPTION_DTYPE = 1 << 0,
    OPTION_SHAPE = 1 << 1,
    OPTION_LAYOUT = 1 << 2,
    OPTION_SIZE = 1 << 3,
    OPTION_DIRECTION = 1 << 4,
    OPTION_STREAM = 1 << 5,
    OPTION_DEVICE = 1 << 6,
    OPTION_ROUNDS = 1 << 7,
    OPTION_JSON = 1 << 8,
    OPTION_BUFFERS = 1 << 9,
    OPTION_LONG_JOB = 1 << 10,
    OPTION_LAYER = 1 << 11,
    OPTION_URL = 1 << 12,
    OPTION_MODEL = 1 << 13,
    OPTION_SCENARIO = 1 << 14,
    OPTION_RATE = 1 << 15,
    OPTION_CONCURRENCY = 1 << 16,
    OPTION_REQUESTS = 1 << 17,
    OPTION_INPUT = 1 << 18,
    OPTION_OUTPUT = 1 << 19,
    OPTION_IGNORE_EOS = 1 << 20,
    OPTION_SEED = 1 << 21,
    OPTION_TIMEOUT = 1 << 22,
    OPTION_PLOT = 1 << 23,
    OPTION_PROFILE = 1 << 24,
    OPTION_TIMING_ONLY = 1 << 25,
    OPTION_OP = 1 << 26,
    OPTION_RANKS = 1 << 27,
    OPTION_MESH = 1 << 28,
    OPTION_MIN_SIZE = 1 << 29,
    OPTION_MAX_SIZE = 1 << 30,
} Option;

#define OPTIONS_OF_LOAD (2 * OPTION_PLOT - OPTION_URL)

typedef struct Command {
    const char *name;
    const char *summary;
    const char *example;
    unsigned options; /* a mask of Option; all take --json */
    Options defaults; /* it takes --rounds if these have some */
    void (*run)(const Options *options);
} Command;

/* Indexed by the enums above, and ended by NULL. */
extern const char *const layout_names[];
extern const char *const direction_names[];
extern const char *const stream_names[];
extern const char *const scenario_names[];
extern const char *const collective_names[];

/* As --dtype takes it. */
const char *dtype_name(enum accel_dtype dtype);

/* As --layer takes it. Returns @text. */
#define LAYER_TEXT_SIZE 128
const char *layer_text(const Layer *layer, char text[LAYER_TEXT_SIZE]);

/* @commands ends with NULL. Returns the exit status. */
int cli_main(const char *program, const char *about,
             const Command *const *commands, int argc, char **argv);

/* Never NULL. */
void *allocate(size_t size);

#endif
