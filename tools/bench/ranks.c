/* SPDX-License-Identifier: MIT */
/* The ranks of a collective that are on this machine's devices. */
#include "ranks.h"

#include <stdlib.h>
#include <unistd.h>

#include "../common/mesh.h"
#include "../common/simulate.h"

/*
 * The communicator's key when ranks span nodes, which cannot exchange a random
 * one.
 */
#define SHARED_KEY 0x68636e6562
#define SIMULATED_RANKS 2

static uint64_t parameter(struct accel_device *device, const char *name)
{
    return session_parameter(&(Session){ device }, name);
}

/* All ranks do the same work, so one timing-only chip represents them. */
static void choose_chips(const Options *options)
{
    const struct accel_mesh pair = { .shape = { SIMULATED_RANKS } };
    MeshText settings = mesh_settings(
        options->mesh.shape[0] ? &options->mesh : &pair, options->timing_only);

    if (((options->timing_only || wants_simulation(options)) &&
         !simulate(options->profile, getenv("ACCEL_SIM"),
                   options->timing_only)) ||
        !simulate_by_default(settings.text)) {
        fail("out of memory");
    }
}

static void join(const Ranks *ranks, Rank *rank, uint64_t key, uint64_t bytes)
{
    const struct accel_mesh mesh = { .struct_size = sizeof(mesh),
                                     .shape = { ranks->size },
                                     .rank = rank->number };
    const struct accel_comm_options options = { .struct_size = sizeof(options),
                                                .key = key };
    const Session session = { rank->device };

    rank->source = session_buffer(&session, ACCEL_MEMORY_HBM, bytes);
    rank->destination = session_buffer(&session, ACCEL_MEMORY_HBM, bytes);
    check(accel_comm_create(rank->device, &mesh, &options, &rank->comm));
}

static int by_number(const void *a, const void *b)
{
    return (int)((const Rank *)a)->number - (int)((const Rank *)b)->number;
}

static void find_own(Ranks *ranks, const Options *options)
{
    unsigned devices;

    check(accel_device_count(&devices));
    /* With no devices, go on: the failure to open one gives the cause. */
    devices = devices && !options->timing_only ? devices : 1;
    ranks->own = allocate(devices * sizeof(Rank));
    for (unsigned i = 0; i < devices; i++) {
        Rank rank = { 0 };

        check(accel_device_open(i, &rank.device));
        session_check_device(rank.device, options);
        rank.number = (unsigned)parameter(rank.device, "chip-id");
        if (!ranks->size) {
            ranks->size = (unsigned)parameter(rank.device, "chips");
        }
        if (rank.number < ranks->size) {
            ranks->own[ranks->count++] = rank;
        } else {
            accel_device_close(rank.device);
        }
    }
    if (!ranks->count) {
        fail("none of the %u ranks is on a device here", ranks->size);
    }
    /* After a hot-plug, the devices can be in any order. */
    qsort(ranks->own, ranks->count, sizeof(Rank), by_number);
}

Ranks ranks_open(const Options *options, uint64_t bytes)
{
    Ranks ranks = { .dtype = options->dtype };
    uint64_t key = SHARED_KEY;

    if (options->mesh.shape[0]) {
        ranks.size = mesh_size(&options->mesh, ACCEL_MESH_ALL);
    }
    choose_chips(options);
    find_own(&ranks, options);
    if (ranks.count == ranks.size && getentropy(&key, sizeof(key)) < 0) {
        fail("cannot choose a key: %m");
    }
    for (unsigned i = 0; i < ranks.count; i++) {
        join(&ranks, &ranks.own[i], key, bytes);
    }
    ranks_wait(&ranks);
    if (!options->timing_only) {
        ranks.periods = allocate(ranks.size * sizeof(char *));
        for (unsigned i = 0; i < ranks.size; i++) {
            ranks.periods[i] = period_new(ranks.dtype, i);
        }
    }
    return ranks;
}

void ranks_close(Ranks *ranks)
{
    for (unsigned i = 0; i < ranks->count; i++) {
        accel_comm_destroy(ranks->own[i].comm);
        accel_buffer_destroy(ranks->own[i].source);
        accel_buffer_destroy(ranks->own[i].destination);
        accel_device_close(ranks->own[i].device);
    }
    for (unsigned i = 0; ranks->periods && i < ranks->size; i++) {
        free(ranks->periods[i]);
    }
    free(ranks->periods);
    free(ranks->own);
}

void ranks_wait(const Ranks *ranks)
{
    for (unsigned i = 0; i < ranks->count; i++) {
        check(accel_stream_synchronize(accel_comm_stream(ranks->own[i].comm),
                                       ACCEL_FOREVER));
    }
}

void ranks_fill(const Ranks *ranks, uint64_t bytes)
{
    for (unsigned i = 0; bytes && i < ranks->count; i++) {
        const Rank *rank = &ranks->own[i];
        const Session session = { rank->device, accel_comm_stream(rank->comm) };

        check(accel_stream_fill(session.stream, rank->destination, 0, bytes,
                                0x7f));
        session_repeat(&session, rank->source, bytes,
                       ranks->periods[rank->number], ranks->dtype);
    }
}

double ranks_value(const Ranks *ranks, unsigned rank, uint64_t index)
{
    size_t offset = index % PERIOD * accel_dtype_size(ranks->dtype);

    return element_value(ranks->dtype, ranks->periods[rank] + offset);
}

double ranks_modelled_seconds(const Ranks *ranks, unsigned jobs)
{
    const Rank *first = &ranks->own[0];
    uint64_t ps;

    check(accel_stream_get_counter(accel_comm_stream(first->comm),
                                   "modelled_ps", &ps));
    return (double)ps / 1e12 -
           (double)(jobs * parameter(first->device, "launch-ns")) / 1e9;
}
