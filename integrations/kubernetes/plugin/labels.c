/* SPDX-License-Identifier: MIT */
/* Keeps the node's labels up to date. */
#include "labels.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/fail.h"
#include "tools/common/kube.h"

#define INTERVAL_S 2
/* A node that was deleted comes back without its labels. */
#define REFRESH_S 300

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The caller holds the lock. In a merge patch, null removes a label. */
static json_t *wanted;

static void agree(const char **common, const char *value)
{
    if (*value) {
        *common = !*common || !strcmp(*common, value) ? value : "mixed";
    }
}

void labels_update(const Inventory *inventory)
{
    const char *profile = NULL, *topology = NULL;

    for (unsigned i = 0; i < inventory->count; i++) {
        agree(&profile, inventory->devices[i].profile);
        agree(&topology, inventory->devices[i].topology);
    }
    pthread_mutex_lock(&lock);
    json_decref(wanted);
    wanted =
        json_pack("{s:{s:{s:s?, s:s?}}}", "metadata", "labels",
                  "qnpu.io/profile", profile, "qnpu.io/topology", topology);
    pthread_mutex_unlock(&lock);
}

static void *keep_labels(void *node)
{
    json_t *applied = NULL;
    char path[300];

    snprintf(path, sizeof(path), "/api/v1/nodes/%s", (const char *)node);
    for (unsigned age = 0;; age += INTERVAL_S) {
        KubeError error;
        json_t *patch, *reply;

        pthread_mutex_lock(&lock);
        patch = json_deep_copy(wanted);
        pthread_mutex_unlock(&lock);

        if (patch && (age >= REFRESH_S || !json_equal(patch, applied))) {
            reply = kube_call(path, patch, &error);
            if (!reply) {
                warning("cannot label the node: %s", error.text);
            }
            json_decref(applied);
            applied = reply ? json_incref(patch) : NULL;
            json_decref(reply);
            age = 0;
        }
        json_decref(patch);
        sleep(INTERVAL_S);
    }
    return NULL;
}

void labels_start(const char *node)
{
    pthread_t thread;

    kube_init();
    if (pthread_create(&thread, NULL, keep_labels, (void *)node)) {
        fail("cannot start a thread");
    }
    pthread_detach(thread);
}
