/* SPDX-License-Identifier: MIT */
/* The command line that accel-bench and its peer on the host share. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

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

/* Reductions come first, then the others in which every rank has data. */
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

/* The load that `serve` puts on a server. */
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

typedef struct Command {
    CliCommand cli;
    void (*run)(const Options *options);
} Command;

#define BENCH_COMMAND(word, what) \
    .cli.name = (word), .cli.summary = (what), .cli.about = "Measure " what "."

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

/* Runs the subcommand that argv[1] names. Returns the exit status. */
int bench_main(const CliCommand *program, int argc, char **argv);

/* Never NULL. */
void *allocate(size_t size);

#endif
