/* SPDX-License-Identifier: MIT */
/*
 * Saving and loading a chip, and the parts of it that belong to no stream.
 * Caches are left out: TLBs, and the launches that timing-only remembers.
 */
#include "../snapshot.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "codec.h"
#include "../core/faults.h"
#include "../faults/inject_text.h"

/* Changes only if old states can no longer be read by the rules in codec.h. */
#define FORMAT_VERSION 1
#define NAME_SIZE QNPU_PROFILE_NAME_SIZE
/*
 * Each release fits these parameters again, and they affect only modelled time.
 */
#define FIGURE_BIT(name) (UINT64_C(1) << QNPU_FIGURE_##name)
#define FITTED_FIGURES                                         \
    (FIGURE_BIT(PACKET_NS) | FIGURE_BIT(HBM_EFFICIENCY) |      \
     FIGURE_BIT(MME_EFFICIENCY) | FIGURE_BIT(TPC_ISSUE_RATE) | \
     FIGURE_BIT(LINK_EFFICIENCY))

static void match_name(struct qnpu_codec *codec, const char *property,
                       const char *ours)
{
    size_t length = qnpu_codec_number(codec, strlen(ours), NAME_SIZE - 1,
                                      "the length of a name");
    char saved[NAME_SIZE];

    strncpy(saved, ours, NAME_SIZE - 1);
    qnpu_codec_bytes(codec, saved, length);
    saved[length] = '\0';
    for (size_t i = 0; i < length; i++) {
        qnpu_codec_check(codec, isgraph((unsigned char)saved[i]),
                         "a name is not text");
    }
    if (strcmp(saved, ours) != 0) {
        qnpu_codec_fail(codec,
                        "the state was saved with %s=%s, but this device has "
                        "%s=%s",
                        property, saved, property, ours);
    }
}

static void match_number(struct qnpu_codec *codec, const char *property,
                         uint64_t ours)
{
    uint64_t saved = qnpu_codec_number(codec, ours, UINT64_MAX, property);

    if (saved != ours) {
        qnpu_codec_fail(codec,
                        "the state was saved with %s=%" PRIu64
                        ", but this device has %s=%" PRIu64,
                        property, saved, property, ours);
    }
}

static void describe_config(struct qnpu_codec *codec)
{
    const struct qnpu_config *config = &codec->chip->config;
    uint64_t version = FORMAT_VERSION, figures = QNPU_FIGURE_END;

    if (!qnpu_codec_require(codec, QNPU_RECORD_CONFIG)) {
        return;
    }
    QNPU_FIELD(codec, version);
    if (version != FORMAT_VERSION) {
        qnpu_codec_fail(codec,
                        "the saved state has version %" PRIu64
                        ", and this release reads version %d",
                        version, FORMAT_VERSION);
    }
    match_name(codec, "profile", config->profile);
    /*
     * These must match: the SIMD level affects the bits of a sum, and each
     * thread has a TPC core.
     */
    match_name(codec, "simd", qnpu_simd_level_name(codec->chip->simd.level));
    match_number(codec, "threads", config->threads);
    QNPU_FIELD_UP_TO(codec, figures, QNPU_FIGURE_END);
    for (unsigned i = 0; i < figures; i++) {
        if (!(FITTED_FIGURES >> i & 1)) {
            match_number(codec, qnpu_figure_property(i), config->figures[i]);
        }
    }
}

static void describe_events(struct qnpu_codec *codec,
                            struct qnpu_firmware *firmware)
{
    QNPU_FIELD(codec, firmware->event_value);
    QNPU_FIELD_UP_TO(codec, firmware->event_count, QNPU_EVENT_QUEUE);
    for (unsigned i = 0; i < firmware->event_count; i++) {
        struct qnpu_queued_event *queued =
            &firmware->events[(firmware->first_event + i) % QNPU_EVENT_QUEUE];

        QNPU_FIELD(codec, queued->event);
        QNPU_FIELD(codec, queued->value);
    }
}

static void describe_firmware(struct qnpu_codec *codec)
{
    struct qnpu_chip *chip = codec->chip;
    struct qnpu_firmware *firmware = &chip->firmware;

    if (!qnpu_codec_require(codec, QNPU_RECORD_FIRMWARE)) {
        return;
    }
    pthread_mutex_lock(&chip->lock);
    QNPU_FIELD_UP_TO(codec, firmware->state, QNPU_FW_FAILED);
    QNPU_FIELD_UP_TO(codec, firmware->control, QNPU_CONTROL_WIPE);
    QNPU_FIELD(codec, firmware->heartbeat);
    QNPU_ARRAY(codec, firmware->args);
    QNPU_FIELD(codec, firmware->command);
    QNPU_ARRAY(codec, firmware->command_args);
    QNPU_FIELD(codec, firmware->status);
    QNPU_FIELD(codec, firmware->result);
    describe_events(codec, firmware);
    QNPU_FLAG(codec, chip->latched);
    QNPU_FIELD(codec, chip->latched_offset);
    QNPU_FIELD(codec, chip->latched_high);
    QNPU_ARRAY(codec, chip->counters);
    pthread_mutex_unlock(&chip->lock);
}

static void describe_share(struct qnpu_codec *codec, double *share)
{
    qnpu_codec_real(codec, share);
    qnpu_codec_check(codec, *share >= 0 && *share <= 1,
                     "a share is not between 0 and 1");
}

/* The chip neither cools nor uses energy between the save and the load. */
static void describe_sensors(struct qnpu_codec *codec)
{
    struct qnpu_chip *chip = codec->chip;
    struct qnpu_sensors *sensors = &chip->sensors;

    if (!qnpu_codec_require(codec, QNPU_RECORD_SENSORS)) {
        return;
    }
    qnpu_sensors_add_busy(chip, codec->now, codec->now);
    pthread_mutex_lock(&chip->lock);
    qnpu_codec_time(codec, &sensors->powered_on);
    QNPU_FIELD(codec, sensors->busy_ns);
    describe_share(codec, &sensors->power_load);
    describe_share(codec, &sensors->heat_load);
    pthread_mutex_unlock(&chip->lock);
}

static void describe_fault_bit(struct qnpu_codec *codec, _Atomic uint32_t *mask,
                               enum qnpu_fault fault)
{
    bool set = *mask >> fault & 1;

    QNPU_FLAG(codec, set);
    *mask |= (uint32_t)set << fault;
}

static void describe_fault(struct qnpu_codec *codec, enum qnpu_fault fault)
{
    struct qnpu_faults *faults = &codec->chip->faults;
    struct qnpu_fault_slot *slot = &faults->slots[fault];
    struct qnpu_injection *trigger = &slot->trigger;
    uint64_t least, most = 0;
    bool takes_value =
        qnpu_fault_range(fault, codec->chip->config.figures, &least, &most);

    describe_fault_bit(codec, &faults->armed, fault);
    describe_fault_bit(codec, &faults->pending, fault);
    describe_fault_bit(codec, &faults->active, fault);
    trigger->fault = fault;
    QNPU_FIELD(codec, trigger->job);
    describe_share(codec, &trigger->rate);
    QNPU_FIELD(codec, trigger->seed);
    QNPU_FIELD_UP_TO(codec, trigger->has_value, takes_value);
    QNPU_FIELD_UP_TO(codec, trigger->value, most);
    QNPU_FIELD(codec, slot->seen);
    QNPU_FIELD_UP_TO(codec, slot->has_value, takes_value);
    /* A fault that has no default of its own gets 1. */
    QNPU_FIELD_UP_TO(codec, slot->value, qnpu_max(most, !slot->has_value));
    QNPU_FIELD(codec, slot->random);
    QNPU_FIELD(codec, slot->fired);
    QNPU_FIELD(codec, slot->clears);
    QNPU_FIELD_UP_TO(codec, slot->hung_streams, QNPU_MAX_STREAMS);
}

static void describe_faults(struct qnpu_codec *codec)
{
    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        if (qnpu_codec_record(codec, QNPU_RECORD_FAULT, fault, true)) {
            pthread_mutex_lock(&codec->chip->lock);
            describe_fault(codec, fault);
            pthread_mutex_unlock(&codec->chip->lock);
        }
    }
}

/*
 * A chunk is one word of each bitmap. Free pages are not saved, since they are
 * cleared before use.
 */
static void describe_hbm(struct qnpu_codec *codec)
{
    struct qnpu_hbm *hbm = &codec->chip->hbm;

    for (uint64_t i = 0; i < qnpu_div_round_up(hbm->size, QNPU_CHUNK_SIZE) &&
                         qnpu_codec_more(codec, QNPU_RECORD_HBM, true);
         i++) {
        uint64_t allocated = hbm->allocated[i], bad = hbm->bad[i];

        if (!qnpu_codec_record(codec, QNPU_RECORD_HBM, i, allocated | bad)) {
            continue;
        }
        QNPU_FIELD(codec, allocated);
        QNPU_FIELD(codec, bad);
        qnpu_codec_check(codec,
                         !((allocated | bad) & ~qnpu_chunk_pages(hbm->size, i)),
                         "a page lies outside HBM");
        if (codec->loading && !codec->failed &&
            qnpu_codec_charge(codec, __builtin_popcountll(allocated) *
                                         QNPU_PAGE_SIZE)) {
            hbm->allocated[i] = allocated;
            hbm->bad[i] = bad;
            hbm->bad_pages += __builtin_popcountll(bad);
        }
        qnpu_codec_chunk(codec, hbm->base + i * QNPU_CHUNK_SIZE, allocated);
    }
}

static void describe_contexts(struct qnpu_codec *codec)
{
    struct qnpu_chip *chip = codec->chip;

    for (unsigned id = 0; id < chip->config.figures[QNPU_FIGURE_CONTEXTS];
         id++) {
        struct qnpu_context *context = &chip->contexts[id];

        if (!qnpu_codec_record(codec, QNPU_RECORD_CONTEXT, id, context->tag)) {
            continue;
        }
        QNPU_FIELD(codec, context->root);
        if (qnpu_codec_check(codec, qnpu_is_page(context->root),
                             "the root is not the address of a page") &&
            codec->loading) {
            context->tag = ++chip->last_tag;
        }
    }
}

/* This must follow the streams, since admitting one changes these times. */
static void describe_scheduler(struct qnpu_codec *codec)
{
    struct qnpu_scheduler *scheduler = &codec->chip->scheduler;

    if (!qnpu_codec_require(codec, QNPU_RECORD_SCHEDULER)) {
        return;
    }
    QNPU_FLAG(codec, scheduler->suspended);
    QNPU_FIELD(codec, scheduler->floor);
    for (unsigned i = 0; i < QNPU_PRIORITY_COUNT; i++) {
        QNPU_FIELD(codec, scheduler->shares[i].virtual_ns);
        QNPU_FIELD(codec, scheduler->shares[i].floor);
    }
}

static bool describe(struct qnpu_codec *codec)
{
    describe_config(codec);
    describe_firmware(codec);
    describe_sensors(codec);
    describe_faults(codec);
    describe_hbm(codec);
    describe_contexts(codec);
    qnpu_nic_describe(codec);
    qnpu_streams_describe(codec);
    describe_scheduler(codec);
    return qnpu_codec_finish(codec);
}

bool qnpu_chip_save(struct qnpu_chip *chip, qnpu_transfer_fn *write,
                    void *opaque, struct qnpu_message *why)
{
    struct qnpu_codec codec;

    qnpu_codec_start(&codec, chip, false, write, opaque, why);
    return describe(&codec);
}

/* Unlike a reset, this clears all state, and notifies no peer. */
static void power_cycle(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    uint64_t now = qnpu_clock(chip);

    qnpu_nic_forget(&chip->nic);
    qnpu_chip_reset(chip);
    memset((void *)chip->counters, 0, sizeof(chip->counters));
    memset(chip->pool.workers->counters, 0,
           sizeof(chip->pool.workers->counters));
    memset((void *)scheduler->rung_streams, 0, sizeof(scheduler->rung_streams));
    memset(scheduler->shares, 0, sizeof(scheduler->shares));
    scheduler->floor = scheduler->rest_until = 0;

    pthread_mutex_lock(&chip->lock);
    memset(&chip->firmware, 0, sizeof(chip->firmware));
    memset(&chip->faults, 0, sizeof(chip->faults));
    chip->sensors = (struct qnpu_sensors){ .powered_on = now, .updated = now };
    chip->latched = false;
    pthread_mutex_unlock(&chip->lock);
}

bool qnpu_chip_load(struct qnpu_chip *chip, qnpu_transfer_fn *read,
                    void *opaque, struct qnpu_message *why)
{
    struct qnpu_codec codec;

    power_cycle(chip);
    qnpu_codec_start(&codec, chip, true, read, opaque, why);
    if (!describe(&codec)) {
        power_cycle(chip);
        return false;
    }
    return true;
}
