/* SPDX-License-Identifier: MIT */
/* Creating and freeing a chip, and setting up its threads. */
#include "internal.h"

#include <errno.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

struct qnpu_chip *qnpu_chip_new(const struct qnpu_config *config, void *hbm,
                                const struct qnpu_host *host, void *opaque,
                                struct qnpu_message *why)
{
    struct qnpu_chip *chip;
    int error;

    if (!qnpu_config_check(config, why)) {
        return NULL;
    }
    chip = calloc(1, sizeof(*chip));
    if (!chip) {
        qnpu_explain(why, "cannot start the chip: %s", strerror(ENOMEM));
        return NULL;
    }
    chip->config = *config;
    chip->host = *host;
    chip->opaque = opaque;
    chip->simd = (QnpuSimd){
        .level = config->simd[0] ? qnpu_simd_level_find(config->simd)
                                 : qnpu_simd_level(0),
        .e4m3_240 = config->figures[QNPU_FIGURE_E4M3_MAX] == 240,
    };
    chip->sensors.powered_on = chip->sensors.updated = qnpu_clock(chip);
    pthread_mutex_init(&chip->lock, NULL);
    qnpu_nic_init(&chip->nic, chip, &chip->config, &chip->host, opaque);

    error = -qnpu_pool_init(&chip->pool, chip, config->threads);
    if (!error && !qnpu_hbm_init(&chip->hbm, hbm,
                                 config->figures[QNPU_FIGURE_HBM_SIZE])) {
        error = ENOMEM;
    }
    if (!error) {
        error = qnpu_scheduler_start(chip);
    }
    if (error) {
        qnpu_explain(why, "cannot start the chip with %u threads: %s",
                     config->threads, strerror(error));
        qnpu_chip_free(chip);
        return NULL;
    }
    return chip;
}

void qnpu_chip_free(struct qnpu_chip *chip)
{
    if (!chip) {
        return;
    }
    qnpu_scheduler_stop(chip);
    qnpu_destroy_contexts(chip);
    qnpu_nic_destroy(&chip->nic);
    qnpu_pool_destroy(&chip->pool);
    qnpu_hbm_destroy(&chip->hbm);
    pthread_mutex_destroy(&chip->lock);
    free(chip);
}

void qnpu_thread_enter(struct qnpu_chip *chip, const char *name)
{
    pthread_setname_np(pthread_self(), name);
    /*
     * The creating thread may use another rounding mode, or flush subnormals.
     */
    fesetenv(FE_DFL_ENV);
    if (chip->host.thread_start) {
        chip->host.thread_start(chip->opaque);
    }
}

void qnpu_thread_leave(struct qnpu_chip *chip)
{
    if (chip->host.thread_end) {
        chip->host.thread_end(chip->opaque);
    }
}
