/* SPDX-License-Identifier: MIT */
/*
 * Each collective against the host, byte for byte. The sim backend tries many
 * teams; in a guest, the team is all the chips that are wired, on every node.
 * LARGEST in the environment adds a size, in MiB, and tries that alone.
 */
#include "../support/faults.h"
#include "team.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In elements. A prime, so that a part in the wrong place shows. */
#define PERIOD 8191
#define MARGIN 64
#define MARGIN_BYTE 0xa5

enum kind {
    ALL_REDUCE,
    REDUCE_SCATTER,
    ALL_GATHER,
    ALL_TO_ALL,
    BROADCAST,
    SEND_RECEIVE,
    KINDS
};

struct call {
    enum kind kind;
    enum accel_dtype dtype;
    enum accel_combine op;
    uint64_t count;
    unsigned ranks, root;
    bool in_place;
};

/* Each rank's input, followed by the expected result. */
static char periods[MAX_MEMBERS + 1][PERIOD * sizeof(int64_t)];

static bool is_unsigned(enum accel_dtype dtype)
{
    return dtype == ACCEL_U8 || dtype == ACCEL_U32 || dtype == ACCEL_U64;
}

/* Small enough that every type combines them exactly, in any order. */
static double draw(const struct call *call)
{
    static const double factors[] = { 1, 1, 1, -1, 2 };

    if (call->op == ACCEL_COMBINE_PRODUCT) {
        return PICK(factors);
    }
    /* Half of these would be negative if they were compared as signed. */
    if (call->dtype == ACCEL_U32 && call->op != ACCEL_COMBINE_SUM) {
        return (double)random_below(16) * 0x1p28;
    }
    return (double)random_below(15) - (is_unsigned(call->dtype) ? 0 : 7);
}

static double combine(enum accel_combine op, double a, double b)
{
    if (op == ACCEL_COMBINE_MIN || op == ACCEL_COMBINE_MAX) {
        return op == ACCEL_COMBINE_MIN ? fmin(a, b) : fmax(a, b);
    }
    return op == ACCEL_COMBINE_PRODUCT ? a * b : a + b;
}

static void make_periods(const struct call *call)
{
    size_t size = accel_dtype_size(call->dtype);

    for (size_t i = 0; i < PERIOD; i++) {
        double all = 0;

        for (unsigned rank = 0; rank < call->ranks; rank++) {
            double value = draw(call);

            element_store(call->dtype, periods[rank] + i * size, value);
            all = rank ? combine(call->op, all, value) : value;
        }
        all /= call->op == ACCEL_COMBINE_MEAN ? call->ranks : 1;
        element_store(call->dtype, periods[MAX_MEMBERS] + i * size, all);
    }
}

/* Writes or compares @count elements of a period, from its element @phase. */
static bool repeat(const struct call *call, char *data, uint64_t count,
                   unsigned period, uint64_t phase, bool write)
{
    size_t size = accel_dtype_size(call->dtype);

    for (uint64_t done = 0, run; done < count; done += run) {
        uint64_t at = (phase + done) % PERIOD;

        run = count - done < PERIOD - at ? count - done : PERIOD - at;
        if (write) {
            memcpy(data + done * size, periods[period] + at * size, run * size);
        } else if (memcmp(data + done * size, periods[period] + at * size,
                          run * size) != 0) {
            return false;
        }
    }
    return true;
}

static unsigned source_parts(const struct call *call)
{
    return call->kind == REDUCE_SCATTER || call->kind == ALL_TO_ALL
               ? call->ranks
               : 1;
}

static unsigned result_parts(const struct call *call)
{
    return call->kind == ALL_GATHER || call->kind == ALL_TO_ALL ? call->ranks
                                                                : 1;
}

static bool part_is_right(const struct call *call, unsigned rank, unsigned part,
                          char *data)
{
    const unsigned periods_by_kind[KINDS] = {
        [ALL_REDUCE] = MAX_MEMBERS,
        [REDUCE_SCATTER] = MAX_MEMBERS,
        [ALL_GATHER] = part,
        [ALL_TO_ALL] = part,
        [BROADCAST] = call->root,
        [SEND_RECEIVE] = (rank + call->ranks - 1) % call->ranks,
    };

    return repeat(call, data, call->count, periods_by_kind[call->kind],
                  source_parts(call) > 1 ? rank * call->count : 0, false);
}

static enum accel_status queue(const struct call *c,
                               const struct member *member,
                               struct accel_binding dst,
                               struct accel_binding src)
{
    struct accel_comm *comm = member->comm;
    unsigned rank = member->mesh.rank;

    switch (c->kind) {
    case ALL_REDUCE:
        return accel_comm_all_reduce(comm, dst, src, c->count, c->dtype, c->op);
    case REDUCE_SCATTER:
        return accel_comm_reduce_scatter(comm, dst, src, c->count, c->dtype,
                                         c->op);
    case ALL_GATHER:
        return accel_comm_all_gather(comm, dst, src, c->count, c->dtype);
    case ALL_TO_ALL:
        return accel_comm_all_to_all(comm, dst, src, c->count, c->dtype);
    case BROADCAST:
        return accel_comm_broadcast(comm, dst, src, c->count, c->dtype,
                                    c->root);
    default:
        return accel_comm_send_receive(comm, dst, src, c->count, c->dtype,
                                       (rank + 1) % c->ranks,
                                       (rank + c->ranks - 1) % c->ranks);
    }
}

struct operands {
    struct accel_binding dst, src;
    char *memory;
    uint64_t size;
};

static struct operands prepare(const struct call *call,
                               const struct member *member)
{
    uint64_t part = call->count * accel_dtype_size(call->dtype);
    uint64_t in = source_parts(call) * part, out = result_parts(call) * part;
    uint64_t own = member->mesh.rank * part;
    struct operands o = { .dst.offset = MARGIN, .src.offset = MARGIN };

    if (call->in_place) {
        o.size = 2 * MARGIN + (in > out ? in : out);
        o.src.offset += in < out ? own : 0;
        o.dst.offset += out < in ? own : 0;
    } else {
        o.size = 3 * MARGIN + in + out;
        o.dst.offset += in + MARGIN;
    }
    o.dst.buffer = o.src.buffer = new_buffer(member->device, o.size);
    assert_ok(accel_buffer_map(o.dst.buffer, (void **)&o.memory));
    memset(o.memory, MARGIN_BYTE, MARGIN);
    memset(o.memory + o.size - MARGIN, MARGIN_BYTE, MARGIN);
    repeat(call, o.memory + o.src.offset, source_parts(call) * call->count,
           member->mesh.rank, 0, true);
    return o;
}

static void check_result(const struct call *call, unsigned rank,
                         const struct operands *o)
{
    uint64_t bytes = call->count * accel_dtype_size(call->dtype);

    for (unsigned part = 0; part < result_parts(call); part++) {
        if (!part_is_right(call, rank, part,
                           o->memory + o->dst.offset + part * bytes)) {
            fail_msg("collective %d of %lu %s, op %d, in place %d: part %u is "
                     "wrong on rank %u of %u",
                     call->kind, (unsigned long)call->count,
                     accel_dtype_name(call->dtype), call->op, call->in_place,
                     part, rank, call->ranks);
        }
    }
    assert_true(call->in_place ||
                repeat(call, o->memory + o->src.offset,
                       source_parts(call) * call->count, rank, 0, false));
    for (size_t i = 0; i < MARGIN; i++) {
        assert_int_equal((uint8_t)o->memory[i], MARGIN_BYTE);
        assert_int_equal((uint8_t)o->memory[o->size - 1 - i], MARGIN_BYTE);
    }
}

static void check_call(struct team *team, const struct call *call)
{
    struct operands operands[MAX_MEMBERS];

    make_periods(call);
    for (unsigned i = 0; i < team->count; i++) {
        operands[i] = prepare(call, &team->members[i]);
        assert_ok(
            queue(call, &team->members[i], operands[i].dst, operands[i].src));
    }
    team_wait(team);
    for (unsigned i = 0; i < team->count; i++) {
        check_result(call, team->members[i].mesh.rank, &operands[i]);
        accel_buffer_destroy(operands[i].dst.buffer);
    }
}

/* @bytes is of the larger operand. The rest is drawn at random. */
static void check_size(struct team *team, enum kind kind, uint64_t bytes)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_F32, ACCEL_BF16,
                                              ACCEL_F16, ACCEL_I32, ACCEL_I8,
                                              ACCEL_U8,  ACCEL_I64, ACCEL_U32,
                                              ACCEL_U64, ACCEL_F64 };
    struct call call = { kind, PICK(types), .ranks = team->size };
    /* A mean is exact only if the division is. */
    bool has_mean =
        element_epsilon(call.dtype) > 0 && !(team->size & (team->size - 1));

    if (bytes > 16 * MIB) {
        call.dtype = ACCEL_F32;
    }
    call.op = random_below(ACCEL_COMBINE_MEAN + has_mean);
    if (call.op == ACCEL_COMBINE_PRODUCT && is_unsigned(call.dtype)) {
        call.op = ACCEL_COMBINE_SUM;
    }
    call.root = random_below(team->size);
    call.in_place = kind != ALL_TO_ALL && kind != SEND_RECEIVE &&
                    (random_below(2) || bytes > 16 * MIB);
    call.count = (bytes + accel_dtype_size(call.dtype) - 1) /
                 accel_dtype_size(call.dtype);
    if (source_parts(&call) * result_parts(&call) > 1) {
        call.count = (call.count + team->size - 1) / team->size;
    }
    check_call(team, &call);
}

static void check_sizes(struct team *team)
{
    static const uint64_t sizes[] = { 0,           1, 20, 4100, 300 * KIB + 4,
                                      3 * MIB + 12 };
    const char *largest = getenv("LARGEST");

    for (enum kind kind = 0; kind < KINDS; kind++) {
        for (size_t i = 0; i < COUNT(sizes) && !largest; i++) {
            check_size(team, kind, sizes[i]);
        }
        if (largest) {
            check_size(team, kind, strtoul(largest, NULL, 10) * MIB);
        }
    }
}

/* Each fault in @settings must have fired on some rank. */
static void assert_faults_fired(struct team *team, const char *settings)
{
    for (const char *at = settings; (at = strstr(at, "inject=")); at++) {
        uint64_t fired = 0;

        for_each_member(member, team) {
            fired += times_fired(member->device, at + strlen("inject="));
        }
        assert_int_not_equal(fired, 0);
    }
}

static void for_each_team(void (*check)(struct team *team))
{
    static const struct {
        unsigned ranks;
        const char *settings;
    } teams[] = {
        { 2, "" },
        { 3, "" },
        { 4, "profile=tpu-v5e" },
        { 8, "" },
        /* The rest are not tried at the largest size. */
        { 1, "" },
        { 3, "profile=tpu-v4,check=on" },
        { 4, "profile=gaudi3,check=on" },
        { 8, "profile=tpu-v4" },
        { 8, "profile=tpu-v5e,link-group=4,check=on" },
        { 6, "link-group=3" },
        { 5, "link-group=2" },
        { 3, "inject=link-loss,rate=0.05,inject=link-reorder,rate=0.05,"
             "inject=link-duplicate,rate=0.05,inject=link-delay,rate=0.01" },
    };
    size_t count = !backend_is_sim() ? 1 : getenv("LARGEST") ? 4 : COUNT(teams);

    for (size_t i = 0; i < count; i++) {
        struct team team;

        random_seed(i + 1);
        team_open(&team,
                  MESH(backend_is_sim() ? teams[i].ranks : wired_chips()),
                  teams[i].settings);
        check(&team);
        assert_faults_fired(&team, teams[i].settings);
        team_close(&team);
    }
}

static void each_collective_equals_the_hosts(void **state)
{
    for_each_team(check_sizes);
}

/* Returns a digest of the sum, which must be the same on all of our ranks. */
static uint64_t sum_inexactly(struct team *team, size_t count, bool backwards)
{
    struct accel_buffer *buffers[MAX_MEMBERS];
    float *values = calloc(count, sizeof(*values));
    double *sums = calloc(count, sizeof(*sums));
    uint64_t digest = 0;

    random_seed(count);
    for (unsigned rank = 0, own = 0; rank < team->size; rank++) {
        for (size_t i = 0; i < count; i++) {
            values[i] = (float)random_unit();
            sums[i] += values[i];
        }
        if (own < team->count && team->members[own].mesh.rank == rank) {
            buffers[own] = new_buffer_of(team->members[own].device, values,
                                         count * sizeof(*values));
            own++;
        }
    }
    for (unsigned i = 0; i < team->count; i++) {
        unsigned own = backwards ? team->count - 1 - i : i;
        struct accel_binding both = { buffers[own] };

        assert_ok(accel_comm_all_reduce(team->members[own].comm, both, both,
                                        count, ACCEL_F32, ACCEL_COMBINE_SUM));
    }
    team_wait(team);
    for (unsigned i = 0; i < team->count; i++) {
        uint64_t before = digest;

        assert_ok(
            accel_buffer_read(buffers[i], 0, values, count * sizeof(*values)));
        digest = digest_add(DIGEST_START, values, count * sizeof(*values));
        assert_true(!i || digest == before);
        accel_buffer_destroy(buffers[i]);
    }
    for (size_t i = 0; i < count; i++) {
        assert_true(fabs(values[i] - sums[i]) < 1e-5);
    }
    free(values);
    free(sums);
    return digest;
}

static void check_bits(struct team *team)
{
    for (size_t count = 101; count < 200000; count *= 1000) {
        uint64_t first = sum_inexactly(team, count, false);

        team_join(team, PATIENCE);
        assert_int_equal(sum_inexactly(team, count, true), first);
    }
}

static void a_sum_has_the_same_bits_on_each_rank_and_in_each_run(void **state)
{
    for_each_team(check_bits);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_collective_equals_the_hosts),
        cmocka_unit_test(a_sum_has_the_same_bits_on_each_rank_and_in_each_run),
    };

    return run_team_tests(tests, COUNT(tests), argv);
}
