/* SPDX-License-Identifier: MIT */
/* Binds a program to ggml's memory, and runs it. */
#include "call.h"

#include "overlap.h"

#define ALIGNMENT 256

static bool *find_shared_arguments(const Program *program, const Sketch *sketch)
{
    bool *bound = allocate(sketch->count, sizeof(*bound)), *overlaps;

    for (size_t i = 0; i < program->count; i++) {
        bound[program->arguments[i].tensor] |=
            program->arguments[i].part == PART_VALUES;
    }
    overlaps = find_overlaps(sketch, bound);
    free(bound);
    return overlaps;
}

void call_prepare(Call *call, const Program *program, const Sketch *sketch,
                  int64_t *symbols, size_t symbol_count)
{
    bool *overlaps = find_shared_arguments(program, sketch);

    call_free(call);
    *call = (Call){
        .work = sketch->work,
        .symbols = symbols,
        .symbol_count = symbol_count,
        .bindings = allocate(program->count, sizeof(*call->bindings)),
        .bounces = allocate(program->count, sizeof(*call->bounces)),
    };
    for (size_t i = 0; i < program->count; i++) {
        Argument argument = program->arguments[i];
        const Structure *own = &sketch->structure[argument.tensor];
        const Place *place = &sketch->places[argument.tensor];

        if (argument.part != PART_VALUES) {
            call->bindings[i] = place->repacked->parts[argument.part];
            continue;
        }
        call->bindings[i] = binding_of(place->tensor);
        if (!(own->flags & TENSOR_WRITTEN)) {
            continue;
        }

        Bounce bounce = { i, call->bindings[i], ggml_nbytes(place->tensor),
                          own->op == GGML_OP_NONE };

        repack_forget(buffer_of(place->tensor), bounce.home.offset,
                      bounce.size);
        if (overlaps[argument.tensor]) {
            call->bounces[call->bounce_count++] = bounce;
            call->bindings[i] =
                (struct accel_binding){ NULL, call->bounce_bytes };
            call->bounce_bytes += GGML_PAD(bounce.size, ALIGNMENT);
        }
    }
    free(overlaps);
}

void call_free(Call *call)
{
    free(call->symbols);
    free(call->bindings);
    free(call->bounces);
    *call = (Call){ 0 };
}

static enum accel_status start(const Call *call, const Program *program,
                               struct accel_stream *stream,
                               struct accel_buffer *aside)
{
    const struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = call->bindings,
        .tensor_count = program->count,
        .symbols = call->symbols + 1,
        .symbol_count = call->symbol_count - 1,
    };
    const Bounce *end = call->bounces + call->bounce_count;

    for (const Bounce *d = call->bounces; d < end; d++) {
        call->bindings[d->argument].buffer = aside;
        if (d->is_read) {
            TRY(accel_stream_copy(stream, aside,
                                  call->bindings[d->argument].offset,
                                  d->home.buffer, d->home.offset, d->size));
        }
    }
    TRY(accel_recipe_launch(program->recipe, stream, &launch));
    /* Arguments are in the graph's order, so the last write wins. */
    for (const Bounce *d = call->bounces; d < end; d++) {
        TRY(accel_stream_copy(stream, d->home.buffer, d->home.offset, aside,
                              call->bindings[d->argument].offset, d->size));
    }
    return ACCEL_OK;
}

bool call_run(const Call *call, const Program *program, Queue *queue)
{
    struct accel_buffer *aside = NULL;
    struct accel_stream *stream;
    enum accel_status status = queue_choose(queue, call->work, &stream);

    if (status == ACCEL_OK && call->bounce_count) {
        status = accel_pool_allocate(queue->device, stream, ACCEL_MEMORY_HBM,
                                     call->bounce_bytes, &aside);
    }
    if (status == ACCEL_OK) {
        status = start(call, program, stream, aside);
    }

    bool ok = queue_finish(queue, stream, status, "a graph");

    accel_buffer_destroy(aside);
    return ok;
}
