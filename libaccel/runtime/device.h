/* SPDX-License-Identifier: MIT */
/* The internals of an open device. */
#ifndef LIBACCEL_RUNTIME_DEVICE_H
#define LIBACCEL_RUNTIME_DEVICE_H

#include <pthread.h>
#include <sys/queue.h>

#include "accel/runtime.h"
#include "backend/backend.h"
#include "runtime/target.h"
#include "util/error.h"
#include "util/os.h"
#include "util/range.h"

/*
 * The order of locks: a stream's, @queues_lock, a queue's, and last
 * @addresses_lock. A command buffer's comes before @queues_lock. The locks of
 * @pool and @recipes may be taken under any other.
 */
struct accel_device {
    /* One for the caller, and one for each object of the device. */
    atomic_size_t refs;
    /*
     * One for the caller, and one for each queue. The pool's slabs and the
     * cached recipes hold references, so they are dropped with the last user.
     */
    atomic_size_t users;
    unsigned fork_depth;
    const struct backend *ops;
    struct backend_device *backend;
    unsigned index;
    struct drm_qnpu_device_info info;
    struct accel_target target;
    /* NULL unless ACCEL_CAPTURE is set. */
    struct capture *capture;
    uint32_t capture_id;

    struct pool *pool;
    struct recipe_cache *recipes;

    pthread_mutex_t addresses_lock;
    struct range_space addresses;

    pthread_mutex_t queues_lock;
    LIST_HEAD(, queue) queues;
};

/* Takes ownership of @backend, even on failure. */
enum accel_status device_new(const struct backend *ops,
                             struct backend_device *backend,
                             struct accel_device **device);
struct accel_device *device_get(struct accel_device *device);
void device_put(struct accel_device *device);
void device_put_user(struct accel_device *device);
/* Lets go of the memory and the recipes that are kept only for reuse. */
void device_drop_caches(struct accel_device *device);

/* Whether the device was opened before a fork() that made this process. */
static inline bool device_is_inherited(const struct accel_device *device)
{
    return device->fork_depth != os_fork_depth;
}

/* Every public function calls this before it takes a lock or calls @ops. */
static inline enum accel_status device_enter(const struct accel_device *device)
{
    if (device_is_inherited(device)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the device was opened before fork(); the child must "
                         "open its own");
    }
    return ACCEL_OK;
}

/* Refuses a @what, such as "buffer", whose @owner is not @device. */
static inline enum accel_status device_owns(const struct accel_device *device,
                                            const struct accel_device *owner,
                                            const char *what)
{
    if (owner != device) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the %s belongs to another open device", what);
    }
    return ACCEL_OK;
}

/* Chooses the backend that ACCEL_BACKEND names. */
enum accel_status device_choose_backend(const struct backend **ops);

/*
 * Finds @name among those of @name_of, which is accel_KIND_name(). @kind is for
 * the error message.
 */
enum accel_status device_find_name(const char *(*name_of)(unsigned),
                                   const char *kind, const char *name,
                                   unsigned *index);
enum accel_status device_find_counter(const char *name, unsigned *index);

#endif
