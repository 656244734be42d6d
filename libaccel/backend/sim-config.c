/* SPDX-License-Identifier: MIT */
/* Parses ACCEL_SIM, a comma-separated list of NAME=VALUE items. */
#include "backend/sim-config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/driver/policy.h"
#include "util/error.h"

#define BLANKS " \t\r\n"

#define refuse(...) error_set(ACCEL_ERROR_INVALID, __VA_ARGS__)

typedef enum accel_status item_handler(struct sim_config *config,
                                       const char *name, const char *value);

static char *trim(char *text)
{
    size_t length;

    text += strspn(text, BLANKS);
    length = strlen(text);
    while (length && strchr(BLANKS, text[length - 1])) {
        text[--length] = '\0';
    }
    return text;
}

static enum accel_status parse_number(const char *name, const char *value,
                                      unsigned least, unsigned most,
                                      unsigned *number)
{
    unsigned long long parsed = strtoull(value, NULL, 10);

    if (!*value || value[strspn(value, "0123456789")] || parsed < least ||
        parsed > most) {
        return refuse("%s must be a number from %u to %u, not \"%.64s\"", name,
                      least, most, value);
    }
    *number = parsed;
    return ACCEL_OK;
}

static enum accel_status add_fault(struct sim_config *config, const char *name)
{
    struct sim_fault *fault = &config->faults[config->fault_count];

    if (config->fault_count == SIM_MAX_FAULTS) {
        return refuse("inject can be given at most %d times", SIM_MAX_FAULTS);
    }
    if (!strncmp(name, "pcie-", strlen("pcie-"))) {
        return refuse("inject=%.64s needs a PCIe bus; use accel-vm", name);
    }
    snprintf(fault->text, sizeof(fault->text), "%.64s", name);
    fault->device = SIM_EVERY_DEVICE;
    config->fault_count++;
    return ACCEL_OK;
}

static bool is_fault_option(const char *name)
{
    return !strcmp(name, "job") || !strcmp(name, "rate") ||
           !strcmp(name, "seed") || !strcmp(name, "value") ||
           !strcmp(name, "device");
}

static enum accel_status add_fault_option(struct sim_config *config,
                                          const char *name, const char *value)
{
    struct sim_fault *fault;
    unsigned device = 0;
    size_t used, room;

    if (config->fault_count == 0) {
        return refuse("%s= must follow an inject=%s", name,
                      strcmp(name, "device") ? "" : "; did you mean devices=?");
    }
    fault = &config->faults[config->fault_count - 1];
    if (!strcmp(name, "device")) {
        TRY(parse_number(name, value, 0, SIM_MAX_DEVICES - 1, &device));
        fault->device = device;
        return ACCEL_OK;
    }
    used = strlen(fault->text);
    room = sizeof(fault->text) - used;
    if ((size_t)snprintf(fault->text + used, room, ",%s=%s", name, value) >=
        room) {
        return refuse("a fault is at most %zu characters long",
                      sizeof(fault->text) - 1);
    }
    return ACCEL_OK;
}

static enum accel_status set_profile(struct sim_config *config,
                                     const char *name, const char *value)
{
    struct qnpu_message why;

    if (!strcmp(name, "profile") &&
        !qnpu_config_init(&config->chip, value, &why)) {
        return refuse("%s", why.text);
    }
    return ACCEL_OK;
}

static enum accel_status set_other(struct sim_config *config, const char *name,
                                   const char *value)
{
    struct qnpu_message why;

    if (!strcmp(name, "profile")) {
        return ACCEL_OK;
    }
    if (!strcmp(name, "devices")) {
        return parse_number(name, value, 0, SIM_MAX_DEVICES, &config->devices);
    }
    if (!strcmp(name, "job-budget-ms")) {
        return parse_number(name, value, 1, QNPU_MAX_BUDGET_MS,
                            &config->job_budget_ms);
    }
    if (!strcmp(name, "nodes")) {
        return qnpu_nodes_parse(&config->nodes, value, &why)
                   ? ACCEL_OK
                   : refuse("%s", why.text);
    }
    if (!strcmp(name, "link-mtu")) {
        return qnpu_nodes_parse_mtu(&config->nodes, value, &why)
                   ? ACCEL_OK
                   : refuse("%s", why.text);
    }
    if (!strcmp(name, "inject")) {
        return add_fault(config, value);
    }
    if (is_fault_option(name)) {
        return add_fault_option(config, name, value);
    }
    if (!qnpu_config_set(&config->chip, name, value, &why)) {
        return refuse("%s", why.text);
    }
    return ACCEL_OK;
}

static enum accel_status for_each_item(struct sim_config *config,
                                       const char *text, item_handler *handle)
{
    enum accel_status status = ACCEL_OK;
    char *copy = strdup(text), *rest = copy;

    if (!copy) {
        return error_no_memory();
    }
    while (rest && status == ACCEL_OK) {
        char *value = strsep(&rest, ",");
        const char *name = trim(strsep(&value, "="));

        if (value) {
            status = handle(config, name, trim(value));
        } else if (*name) {
            status = refuse("\"%.64s\" is not of the form NAME=VALUE", name);
        }
    }
    free(copy);
    return status;
}

static enum accel_status parse(struct sim_config *config, const char *profile,
                               const char *text)
{
    uint64_t *chips = &config->chip.figures[QNPU_FIGURE_CHIPS];
    struct qnpu_message why;

    *config = (struct sim_config){
        .devices = 1,
        .job_budget_ms = QNPU_DEFAULT_BUDGET_MS,
    };
    if (!qnpu_config_init(&config->chip, profile, &why)) {
        return refuse("%s", why.text);
    }
    if (!text) {
        return ACCEL_OK;
    }
    /*
     * Apply the profile first, wherever it is listed: other items override it.
     */
    TRY(for_each_item(config, text, set_profile));
    *chips = 0;
    TRY(for_each_item(config, text, set_other));
    if (!*chips) {
        *chips = config->devices ? config->devices : 1;
    }

    for (unsigned i = 0; i < config->fault_count; i++) {
        if (config->faults[i].device >= (int)config->devices) {
            return refuse("a fault is for device=%d, but devices=%u",
                          config->faults[i].device, config->devices);
        }
    }
    return ACCEL_OK;
}

enum accel_status sim_config_parse(struct sim_config *config, const char *text)
{
    enum accel_status status = parse(config, NULL, text);

    return status == ACCEL_ERROR_INVALID
               ? refuse("ACCEL_SIM: %s", accel_last_error())
               : status;
}

enum accel_status sim_config_describe(struct qnpu_config *chip,
                                      const char *profile, const char *text)
{
    struct sim_config config;
    struct qnpu_message why;

    TRY(parse(&config, profile, text));
    *chip = config.chip;
    if (profile && strcmp(profile, chip->profile) != 0) {
        return refuse("the profile is %s, but the settings name %s", profile,
                      chip->profile);
    }
    return qnpu_config_check(chip, &why) ? ACCEL_OK : refuse("%s", why.text);
}
