/* SPDX-License-Identifier: MIT */
/*
 * A program that uses the device. Any error in these functions fails the test.
 */
#ifndef TESTS_DRIVER_CLIENT_H
#define TESTS_DRIVER_CLIENT_H

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ioctls.h"
#include "machine.h"
#include "packets.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define HBM 0
#define HOST DRM_QNPU_BO_HOST
#define DMA QNPU_ENGINE_DMA0
/* An address that the client's own allocator never uses. */
#define FREE_VA (1ULL << 40)
#define NO_SUCH_HANDLE 0x7654321

#define assert_errno(result, expected) \
    check_errno(result, expected, expected, #result, __FILE__, __LINE__)
#define assert_ok(result) assert_errno(result, 0)
/* For cases in which the uAPI allows either of two errors. */
#define assert_either(result, one, other) \
    check_errno(result, one, other, #result, __FILE__, __LINE__)
#define assert_no_such_handle(result) assert_either(result, ENOENT, EINVAL)
void check_errno(int result, int one, int other, const char *what,
                 const char *file, int line);

#define assert_contains(text, part)                          \
    do {                                                     \
        const char *text_ = (text);                          \
                                                             \
        if (!strstr(text_, (part))) {                        \
            failf("\"%s\" is not in \"%s\"", (part), text_); \
        }                                                    \
    } while (0)

struct buffer {
    uint32_t handle;
    uint64_t size;
    uint64_t va;
    volatile uint64_t *words;
};

struct client {
    int fd;
    uint32_t stream;
    /* In host memory, for the test's own use. */
    struct buffer data;
    /* The flag that open_gate() clears, then a ring of command buffers. */
    struct buffer commands;
    uint32_t commands_used;
    uint64_t next_va;
};

/* Returns a bare file descriptor, with no client. */
int open_device(void);
/* With a stream and @data. */
struct client *client_new(void);
struct client *client_on(int device);
void client_free(struct client *c);

uint64_t hw_param(int fd, unsigned number);
uint64_t chip_counter(int fd, unsigned number);
struct drm_qnpu_memory_info memory_info(int fd);
struct drm_qnpu_device_info device_info(int fd);

uint32_t new_bo(int fd, uint64_t size, uint32_t flags);
void *map_bo(int fd, uint32_t handle, size_t size);
/* Returns the address that it chose. */
uint64_t bind_bo(struct client *c, uint32_t handle, uint64_t size,
                 uint32_t flags);
/* Created, mapped and bound. */
struct buffer new_buffer(struct client *c, uint64_t size, uint32_t flags);
void assert_filled(const volatile void *memory, uint32_t word, size_t size);
/* Whether writing there kills a process. */
bool write_is_fatal(volatile void *address);

uint32_t new_stream(struct client *c);
uint32_t new_stream_with(struct client *c, uint32_t priority, uint64_t sram);
struct drm_qnpu_stream_state stream_state(struct client *c, uint32_t stream);
uint64_t stream_counter(struct client *c, uint32_t stream, unsigned number);
uint32_t new_syncobj(struct client *c);

/* Puts packets where the chip can read them. */
struct drm_qnpu_commands place(struct client *c, unsigned engine,
                               const struct packets *p);
struct qnpu_job place_job(struct client *c, unsigned engine,
                          const struct packets *p);
/*
 * These return a syncobj with the job's fence. @after is zero or a syncobj to
 * wait for.
 */
uint32_t submit_commands(struct client *c, uint32_t stream,
                         const struct drm_qnpu_commands *commands,
                         unsigned count, uint32_t after);
uint32_t submit(struct client *c, uint32_t stream, unsigned engine,
                const struct packets *p, uint32_t after);
uint32_t submit_store(struct client *c, uint32_t stream, uint64_t va,
                      uint64_t value, uint32_t after);
/* A job that never ends. Returns once it has begun. */
uint32_t start_spin(struct client *c, uint32_t stream);
/* A job that lasts until open_gate(). Returns once it has begun. */
uint32_t shut_gate(struct client *c, uint32_t stream);
void open_gate(struct client *c);

/* These wait for a fence, and return its error. */
int finish(struct client *c, uint32_t fence);
int run(struct client *c, unsigned engine, const struct packets *p);
int run_store(struct client *c, uint64_t va, uint64_t value);
int run_copy(struct client *c, uint64_t dst, uint64_t src, uint64_t size);
int run_fill(struct client *c, uint64_t va, uint32_t word, uint64_t size);
bool is_pending(struct client *c, uint32_t fence);

/* The word at @va as the chip reads it. */
uint64_t chip_reads(struct client *c, uint64_t va);
/* Checks how the client's stream ended, and gives the client a new one. */
struct drm_qnpu_error assert_ended(struct client *c, uint32_t status,
                                   uint32_t error_class);
void assert_unmapped(struct client *c, uint64_t va);
void assert_gemm_is_right(struct client *c);
/* The same, with a new client. */
void assert_device_works(void);

#endif
