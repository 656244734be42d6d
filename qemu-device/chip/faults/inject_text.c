/* SPDX-License-Identifier: MIT */
/* The names of the faults, and the text that arms one. */
#include "inject_text.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "../core/faults.h"

#define MAX_TEXT 256
#define MAX_DELAY_US 10000000

#define DESCRIBE(id, text, meaning) \
    { .name = (text), .description = (meaning) },
static const struct qnpu_fault_status table[] = { QNPU_FAULTS(DESCRIBE) };

enum key {
    KEY_JOB,
    KEY_RATE,
    KEY_SEED,
    KEY_VALUE,
    KEY_COUNT
};

static const char *const keys[KEY_COUNT] = { "job", "rate", "seed", "value" };

struct qnpu_fault_status qnpu_fault_describe(enum qnpu_fault fault)
{
    return table[fault];
}

bool qnpu_fault_find(const char *name, enum qnpu_fault *fault,
                     struct qnpu_message *why)
{
    for (unsigned i = 0; i < QNPU_FAULT_END; i++) {
        if (!strcmp(name, table[i].name)) {
            *fault = i;
            return true;
        }
    }
    qnpu_explain(why, "unknown fault \"%.64s\"; choose from", name);
    for (unsigned i = 0; i < QNPU_FAULT_END; i++) {
        qnpu_explain_more(why, "%s %s", i ? "," : "", table[i].name);
    }
    return false;
}

bool qnpu_fault_range(enum qnpu_fault fault, const uint64_t *figures,
                      uint64_t *least, uint64_t *most)
{
    *least = 0;
    switch (fault) {
    case QNPU_FAULT_HANG:
    case QNPU_FAULT_ENGINE_HANG:
    case QNPU_FAULT_CHIP_HANG:
        *most = QNPU_ENGINE_COUNT - 1;
        return true;
    case QNPU_FAULT_LOST_IRQ:
    case QNPU_FAULT_SPURIOUS_IRQ:
        *most = QNPU_VECTOR_COUNT - 1;
        return true;
    case QNPU_FAULT_ECC_CORRECTED:
    case QNPU_FAULT_ECC_UNCORRECTED:
        *most = figures[QNPU_FIGURE_HBM_SIZE] - 1;
        return true;
    case QNPU_FAULT_BIT_FLIP:
        *most = 63;
        return true;
    case QNPU_FAULT_OVERHEAT:
        *least = QNPU_THROTTLE_CELSIUS;
        *most = 200;
        return true;
    case QNPU_FAULT_SLOW:
        *least = 2;
        *most = 1000;
        return true;
    case QNPU_FAULT_FAILED_BOOT:
    case QNPU_FAULT_FAILED_RESET:
        *least = 1;
        *most = UINT64_MAX;
        return true;
    case QNPU_FAULT_LINK_DOWN:
        *most = figures[QNPU_FIGURE_LINK_COUNT] - 1;
        return figures[QNPU_FIGURE_LINK_COUNT];
    case QNPU_FAULT_LINK_DELAY:
        *least = 1;
        *most = MAX_DELAY_US;
        return true;
    default:
        return false;
    }
}

static bool parse_whole(const char *key, const char *text, uint64_t least,
                        uint64_t most, uint64_t *number,
                        struct qnpu_message *why)
{
    if (!qnpu_parse_number(text, number) || *number < least || *number > most) {
        return qnpu_explain(why,
                            "%s must be a whole number from %" PRIu64
                            " to %" PRIu64 ", not \"%.64s\"",
                            key, least, most, text);
    }
    return true;
}

static bool parse_rate(const char *text, double *rate, struct qnpu_message *why)
{
    /* The process's own locale may write a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end = NULL;

    if (plain) {
        if (isdigit((unsigned char)text[0]) || text[0] == '.') {
            *rate = strtod_l(text, &end, plain);
        }
        freelocale(plain);
    }
    if (!end || *end || !(*rate > 0 && *rate <= 1)) {
        return qnpu_explain(
            why, "rate must be above 0 and at most 1, not \"%.64s\"", text);
    }
    return true;
}

static bool parse_option(struct qnpu_injection *injection, unsigned key,
                         const char *text, const uint64_t *figures,
                         struct qnpu_message *why)
{
    uint64_t least, most;

    switch (key) {
    case KEY_JOB:
        return parse_whole("job", text, 1, UINT64_MAX, &injection->job, why);
    case KEY_RATE:
        return parse_rate(text, &injection->rate, why);
    case KEY_SEED:
        return parse_whole("seed", text, 0, UINT64_MAX, &injection->seed, why);
    default:
        if (!qnpu_fault_range(injection->fault, figures, &least, &most)) {
            return qnpu_explain(why, "%s takes no value",
                                table[injection->fault].name);
        }
        injection->has_value = true;
        return parse_whole("value", text, least, most, &injection->value, why);
    }
}

bool qnpu_injection_parse(struct qnpu_injection *injection, const char *text,
                          const uint64_t *figures, struct qnpu_message *why)
{
    bool given[KEY_COUNT] = { false };
    size_t length = strlen(text);
    char copy[MAX_TEXT + 1], *rest = copy;

    if (length > MAX_TEXT) {
        return qnpu_explain(why, "a fault's text has at most %d bytes, not %zu",
                            MAX_TEXT, length);
    }
    memcpy(copy, text, length + 1);
    *injection = (struct qnpu_injection){ 0 };
    if (!qnpu_fault_find(strsep(&rest, ","), &injection->fault, why)) {
        return false;
    }
    while (rest) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, "=");
        unsigned key = 0;

        while (key < KEY_COUNT && strcmp(name, keys[key]) != 0) {
            key++;
        }
        if (key == KEY_COUNT || !value) {
            return qnpu_explain(why,
                                "unknown option \"%.64s\"; choose from job=N, "
                                "rate=P, seed=S, value=V",
                                name);
        }
        if (given[key]) {
            return qnpu_explain(why, "%s is given twice", name);
        }
        given[key] = true;
        if (!parse_option(injection, key, value, figures, why)) {
            return false;
        }
    }
    if (given[KEY_JOB] && given[KEY_RATE]) {
        return qnpu_explain(why, "give either job or rate, not both");
    }
    if (given[KEY_SEED] && !given[KEY_RATE]) {
        return qnpu_explain(why, "seed needs a rate");
    }
    return true;
}
