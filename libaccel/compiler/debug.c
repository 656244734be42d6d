/* SPDX-License-Identifier: MIT */
/* Writes and validates the graph between passes, as ACCEL_DEBUG asks. */
#include "compiler/debug.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accel/recipe.h"

#include "compiler/text/scan.h"
#include "util/file.h"
#include "util/os.h"

static enum accel_status read_switches(struct debug *debug)
{
    for (const char *at = os_variable("ACCEL_DEBUG"); at && *at;) {
        struct word name = { at, strcspn(at, ",") };

        if (word_is(name, "graphs")) {
            debug->graphs = true;
        } else if (word_is(name, "passes")) {
            debug->graphs = debug->passes = true;
        } else if (word_is(name, "validate")) {
            debug->validate = true;
        } else {
            return error_set(ACCEL_ERROR_INVALID,
                             "ACCEL_DEBUG has \"%.*s\"; the switches are "
                             "graphs, passes and validate",
                             WORD(name));
        }
        at += name.length + (at[name.length] == ',');
    }
    return ACCEL_OK;
}

static enum accel_status save(const struct debug *debug,
                              const struct accel_graph *graph, unsigned step,
                              const char *name)
{
    const char *folder = dump_folder();
    char path[PATH_MAX], *text;

    TRY(folder_create(folder));
    TRY(path_format(path, "%s/%d-graph%03u-%02u-%s.ir", folder, (int)getpid(),
                    debug->number, step, name));
    TRY(graph_print(graph, PRINT_ALL, &text));

    enum accel_status status =
        file_replace(path, 0666, &(struct file_part){ text, strlen(text) }, 1);

    free(text);
    return status;
}

static enum accel_status validate(const struct debug *debug,
                                  const struct accel_graph *graph,
                                  const char *after)
{
    enum accel_status status =
        debug->validate ? graph_validate(graph) : ACCEL_OK;

    if (status != ACCEL_OK) {
        return error_set(status, "the graph is invalid after %s: %s", after,
                         accel_last_error());
    }
    return ACCEL_OK;
}

enum accel_status debug_begin(struct debug *debug,
                              const struct accel_graph *graph)
{
    static atomic_uint saved;

    TRY(read_switches(debug));
    if (debug->graphs) {
        debug->number = saved++;
        TRY(save(debug, graph, 0, "built"));
    }
    return validate(debug, graph, "it was built");
}

enum accel_status debug_after_pass(const void *opaque,
                                   const struct accel_graph *graph,
                                   unsigned pass)
{
    const struct debug *debug = opaque;

    if (debug->passes) {
        TRY(save(debug, graph, pass + 1, accel_pass_name(pass)));
    }
    return validate(debug, graph, accel_pass_name(pass));
}
