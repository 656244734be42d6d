/* SPDX-License-Identifier: MIT */
/* Wrong arguments are refused with their cause, and change nothing. */
#include <pthread.h>
#include <stdlib.h>

#include "jobs.h"
#include "qnpu/stream.h"

#define assert_invalid(call, text) assert_fails(call, ACCEL_ERROR_INVALID, text)
#define assert_no_null(call) assert_invalid(call, "NULL")

static void null_is_refused_everywhere(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer(f->device, 8), *no_buffer;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device), *no_cmdbuf;
    struct accel_event *event = record(f->stream), *no_event;
    struct accel_job job = { .struct_size = sizeof(job) };
    struct accel_memory_info info = { .struct_size = sizeof(info) };
    struct accel_fault fault = { .struct_size = sizeof(fault) };
    struct accel_stream *no_stream;
    uint64_t value;
    void *data;
    int fd;

    assert_no_null(accel_device_count(NULL));
    assert_no_null(accel_device_open(0, NULL));
    assert_no_null(accel_device_get_figure(NULL, "streams", &value));
    assert_no_null(accel_device_get_figure(f->device, NULL, &value));
    assert_no_null(accel_device_get_figure(f->device, "streams", NULL));
    assert_no_null(accel_device_get_counter(NULL, "jobs", &value));
    assert_no_null(accel_device_get_counter(f->device, NULL, &value));
    assert_no_null(accel_device_get_counter(f->device, "jobs", NULL));
    assert_no_null(accel_device_get_memory(NULL, &info));
    assert_no_null(accel_device_get_memory(f->device, NULL));
    assert_null(accel_device_backend(NULL));
    assert_null(accel_device_profile(NULL));

    assert_no_null(accel_buffer_create(NULL, 0, 1, &no_buffer));
    assert_no_null(accel_buffer_create(f->device, 0, 1, NULL));
    assert_no_null(accel_buffer_wrap(NULL, &value, 1, 0, &no_buffer));
    assert_no_null(accel_buffer_wrap(f->device, NULL, 1, 0, &no_buffer));
    assert_no_null(accel_buffer_wrap(f->device, &value, 1, 0, NULL));
    assert_no_null(accel_buffer_import(NULL, 0, 0, &no_buffer));
    assert_no_null(accel_buffer_import(f->device, 0, 0, NULL));
    assert_no_null(accel_buffer_export(NULL, &fd));
    assert_no_null(accel_buffer_export(buffer, NULL));
    assert_no_null(accel_buffer_map(NULL, &data));
    assert_no_null(accel_buffer_map(buffer, NULL));
    assert_no_null(accel_buffer_write(NULL, 0, &value, 1));
    assert_no_null(accel_buffer_write(buffer, 0, NULL, 1));
    assert_no_null(accel_buffer_read(NULL, 0, &value, 1));
    assert_no_null(accel_buffer_read(buffer, 0, NULL, 1));
    assert_int_equal(accel_buffer_size(NULL), 0);
    assert_int_equal(accel_buffer_address(NULL), 0);

    assert_no_null(accel_stream_create(NULL, NULL, &no_stream));
    assert_no_null(accel_stream_create(f->device, NULL, NULL));
    assert_no_null(accel_stream_copy(NULL, buffer, 0, buffer, 1, 1));
    assert_no_null(accel_stream_copy(f->stream, NULL, 0, buffer, 1, 1));
    assert_no_null(accel_stream_copy(f->stream, buffer, 0, NULL, 1, 1));
    assert_no_null(accel_stream_fill(NULL, buffer, 0, 1, 0));
    assert_no_null(accel_stream_fill(f->stream, NULL, 0, 1, 0));
    assert_no_null(accel_stream_synchronize(NULL, 0));
    assert_no_null(accel_stream_get_fault(NULL, &fault));
    assert_no_null(accel_stream_get_fault(f->stream, NULL));
    assert_no_null(accel_stream_get_counter(NULL, "jobs", &value));
    assert_no_null(accel_stream_get_counter(f->stream, NULL, &value));
    assert_no_null(accel_stream_get_counter(f->stream, "jobs", NULL));
    assert_no_null(accel_stream_record(NULL, &no_event));
    assert_no_null(accel_stream_record(f->stream, NULL));
    assert_no_null(accel_stream_wait_event(NULL, event));
    assert_no_null(accel_stream_wait_event(f->stream, NULL));
    assert_no_null(accel_event_wait(NULL, 0));

    assert_no_null(accel_cmdbuf_create(NULL, &no_cmdbuf));
    assert_no_null(accel_cmdbuf_create(f->device, NULL));
    assert_no_null(accel_cmdbuf_label(NULL, "name"));
    assert_no_null(accel_cmdbuf_emit(NULL, DMA, QNPU_OP_NOP, &value, 8));
    assert_no_null(accel_cmdbuf_emit(cmdbuf, DMA, QNPU_OP_NOP, NULL, 8));
    assert_no_null(accel_cmdbuf_patch(NULL, DMA, 0, 0, 0, 1));
    assert_no_null(accel_cmdbuf_wait(NULL, DMA, 0, 1));
    assert_no_null(accel_cmdbuf_signal(NULL, DMA, 0, 1));
    assert_no_null(accel_cmdbuf_begin_loop(NULL, DMA, 0, 1));
    assert_no_null(accel_cmdbuf_end_loop(NULL, DMA));
    assert_no_null(accel_stream_submit(NULL, &job));
    assert_no_null(accel_stream_submit(f->stream, NULL));
    assert_no_null(submit_params(f->stream, cmdbuf, NULL, 1));
    job.buffer_count = 2;
    assert_no_null(accel_stream_submit(f->stream, &job));
    job.buffers = (struct accel_buffer *[]){ buffer, NULL };
    assert_invalid(accel_stream_submit(f->stream, &job), "buffer 1 is NULL");

    assert_true(!no_buffer && !no_cmdbuf && !no_event && !no_stream);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(stream_counter(f->stream, "jobs"), 0);
    accel_event_destroy(event);
    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(buffer);
}

static void objects_of_another_open_device_are_refused(void **state)
{
    struct fixture *f = *state;

    for (unsigned index = 0; index < 2; index++) {
        struct accel_device *other = open_device(index);
        struct accel_stream *stream = new_stream(other, 0);
        struct accel_buffer *theirs = new_buffer(other, 8);
        struct accel_buffer *ours = new_buffer(f->device, 8);
        struct accel_job job = { sizeof(job), NULL, NULL, 0, &theirs, 1 };

        assert_invalid(accel_stream_copy(f->stream, ours, 0, theirs, 0, 8),
                       "buffer belongs to another open device");
        assert_invalid(accel_stream_copy(f->stream, theirs, 0, ours, 0, 8),
                       "another open device");
        assert_invalid(accel_stream_fill(f->stream, theirs, 0, 8, 0),
                       "another open device");
        assert_invalid(accel_stream_submit(f->stream, &job),
                       "another open device");
        assert_invalid(submit_once(f->stream, new_cmdbuf(other)),
                       "command buffer belongs");
        accel_buffer_destroy(ours);
        accel_buffer_destroy(theirs);
        accel_stream_destroy(stream);
        accel_device_close(other);
    }
    assert_stream_works(f->device, f->stream);
}

static void ranges_past_the_end_are_refused_even_if_they_wrap(void **state)
{
    static const uint64_t ranges[][2] = {
        { 0, 101 },        { 100, 1 },      { 101, 0 },
        { UINT64_MAX, 2 }, { 2, SIZE_MAX }, { UINT64_C(1) << 32, 1 },
    };
    struct fixture *f = *state;
    struct accel_buffer *small = new_buffer(f->device, 100);
    struct accel_buffer *large = new_buffer(f->device, 200);
    char data[101] = { 0 };

    for (size_t i = 0; i < COUNT(ranges); i++) {
        uint64_t offset = ranges[i][0], size = ranges[i][1];

        assert_invalid(accel_buffer_read(small, offset, data, size),
                       "a buffer of 100");
        assert_invalid(accel_buffer_write(small, offset, data, size),
                       "a buffer of 100");
        assert_invalid(accel_stream_fill(f->stream, small, offset, size, 1),
                       "a buffer of 100");
        assert_invalid(
            accel_stream_copy(f->stream, small, offset, large, 0, size),
            "a buffer of 100");
        assert_invalid(
            accel_stream_copy(f->stream, large, 0, small, offset, size),
            "a buffer of");
    }
    assert_invalid(accel_stream_copy(f->stream, small, 9, small, 0, 10),
                   "overlap");
    assert_invalid(accel_stream_copy(f->stream, small, 0, small, 9, 10),
                   "overlap");
    accel_buffer_destroy(small);
    accel_buffer_destroy(large);
}

static void unknown_names_and_values_are_quoted(void **state)
{
    struct accel_stream_options options = { sizeof(options), 0x18, 0 };
    struct fixture *f = *state;
    struct accel_device *device;
    struct accel_buffer *buffer;
    struct accel_stream *stream;
    uint64_t value;

    assert_fails(accel_device_open(2, &device), ACCEL_ERROR_NO_DEVICE,
                 "no device 2");
    assert_fails(accel_device_open(UINT32_MAX, &device), ACCEL_ERROR_NO_DEVICE,
                 "no device 4294967295");
    assert_invalid(accel_device_get_figure(f->device, "sram", &value),
                   "no figure \"sram\"");
    assert_invalid(accel_device_get_counter(f->device, "%n", &value),
                   "no counter \"%n\"");
    assert_invalid(accel_stream_get_counter(f->stream, "", &value),
                   "no counter \"\"");
    assert_invalid(accel_buffer_create(f->device, 7, 1, &buffer), "memory 7");
    assert_invalid(accel_stream_create(f->device, &options, &stream),
                   "flags 0x18");
    options.flags = ACCEL_STREAM_POLL;
    assert_invalid(accel_stream_create(f->device, &options, &stream),
                   "needs ACCEL_STREAM_USER_MODE");
    options = (struct accel_stream_options){ sizeof(options), 0, -1 };
    assert_invalid(accel_stream_create(f->device, &options, &stream),
                   "priority -1");
    assert_string_equal(accel_dtype_name(ACCEL_E4M3), "e4m3");
    assert_null(accel_dtype_name(0));
    assert_null(accel_dtype_name(-1));
    assert_int_equal(accel_dtype_size(99), 0);
}

static void structs_of_older_and_newer_versions_work(void **state)
{
    struct fixture *f = *state;
    struct {
        struct accel_job known;
        uint64_t future;
    } job = { { .struct_size = sizeof(job) }, 0 };
    struct {
        struct accel_memory_info known;
        uint64_t future;
    } info = { { .struct_size = sizeof(info) }, 1 };

    assert_ok(accel_stream_submit(f->stream, &job.known));
    job.future = 1;
    assert_fails(accel_stream_submit(f->stream, &job.known),
                 ACCEL_ERROR_UNSUPPORTED, "accel_job: byte");
    job.known.struct_size = offsetof(struct accel_job, buffers);
    job.known.buffer_count = 5;
    assert_ok(accel_stream_submit(f->stream, &job.known));
    job.known.struct_size = 0;
    assert_invalid(accel_stream_submit(f->stream, &job.known),
                   "struct_size is 0");

    assert_ok(accel_device_get_memory(f->device, &info.known));
    assert_int_equal(info.known.struct_size, sizeof(info));
    assert_int_equal(info.future, 0);
    info.known = (struct accel_memory_info){
        .struct_size = offsetof(struct accel_memory_info, hbm_used),
        .hbm_used = 1,
    };
    assert_ok(accel_device_get_memory(f->device, &info.known));
    assert_int_not_equal(info.known.hbm_total, 0);
    assert_int_equal(info.known.hbm_used, 1);
}

static void a_command_buffer_stays_usable_after_each_refusal(void **state)
{
    static const uint64_t body[QNPU_JOB_MAX_PARAMS + 1];
    struct fixture *f = *state;
    struct accel_buffer *word = new_buffer(f->device, 8);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    assert_invalid(accel_cmdbuf_emit(cmdbuf, 5, QNPU_OP_NOP, body, 8),
                   "no engine 5");
    assert_invalid(accel_cmdbuf_emit(cmdbuf, DMA, 0x101, body, 8), "0x101");
    assert_invalid(accel_cmdbuf_emit(cmdbuf, DMA, QNPU_OP_NOP, body, 12),
                   "not 12");
    assert_invalid(accel_cmdbuf_emit(cmdbuf, DMA, QNPU_OP_NOP, body, 4104),
                   "not 4104");
    assert_invalid(accel_cmdbuf_patch(cmdbuf, DMA, 0, 0, 0, 1), "no packet");
    assert_invalid(accel_cmdbuf_end_loop(cmdbuf, DMA), "DMA0 has no loop");
    assert_invalid(accel_cmdbuf_wait(cmdbuf, DMA, 256, 1), "sync object 256");
    assert_invalid(accel_cmdbuf_begin_loop(cmdbuf, DMA, 32, 1), "register 32");

    for (unsigned depth = 0; depth < QNPU_LOOP_DEPTH; depth++) {
        assert_ok(accel_cmdbuf_begin_loop(cmdbuf, DMA, depth, 1));
    }
    assert_fails(accel_cmdbuf_begin_loop(cmdbuf, DMA, 9, 1),
                 ACCEL_ERROR_UNSUPPORTED, "4 deep");
    emit(cmdbuf, DMA, STORE, qnpu_store, accel_buffer_address(word), 0);
    assert_invalid(accel_cmdbuf_patch(cmdbuf, DMA, 4, 0, 0, 1), "offset 4");
    assert_invalid(accel_cmdbuf_patch(cmdbuf, DMA, 16, 0, 0, 1), "offset 16");
    assert_invalid(accel_cmdbuf_patch(cmdbuf, DMA, 8, 2, 0, 1), "source 2");
    assert_invalid(accel_cmdbuf_patch(cmdbuf, DMA, 8, 0, 65536, 1),
                   "parameter 65536");
    for (int i = 0; i < 255; i++) {
        patch(cmdbuf, DMA, qnpu_store, value, PARAM, 0, 1);
    }
    assert_fails(accel_cmdbuf_patch(cmdbuf, DMA, 8, 0, 0, 1),
                 ACCEL_ERROR_UNSUPPORTED, "255 patches");
    assert_invalid(submit_params(f->stream, cmdbuf, body, 1), "never ended");
    for (unsigned depth = 0; depth < QNPU_LOOP_DEPTH; depth++) {
        assert_ok(accel_cmdbuf_end_loop(cmdbuf, DMA));
    }
    assert_fails(submit_params(f->stream, cmdbuf, body, COUNT(body)),
                 ACCEL_ERROR_UNSUPPORTED, "not 65537");

    assert_ok(submit_params(f->stream, cmdbuf, &(uint64_t){ 2 }, 1));
    assert_invalid(accel_cmdbuf_signal(cmdbuf, DMA, 0, 1), "submitted");
    assert_invalid(accel_cmdbuf_label(cmdbuf, "late"), "submitted");
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(word, 0), 2 * 255);
    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(word);
}

static void one_stream_too_many_is_refused_until_one_goes(void **state)
{
    struct accel_stream_options options = { sizeof(options),
                                            ACCEL_STREAM_NO_SRAM, 0 };
    struct fixture *f = *state;
    struct accel_stream **streams;
    uint64_t limit;

    assert_ok(accel_device_get_figure(f->device, "streams", &limit));
    streams = calloc(limit, sizeof(*streams));
    for (uint64_t i = 1; i < limit; i++) {
        streams[i] = new_stream(f->device, options.flags);
    }
    assert_fails(accel_stream_create(f->device, &options, &streams[0]),
                 ACCEL_ERROR_UNSUPPORTED, "are in use");

    /* Recovery works even when no stream is free. */
    assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 1));
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, NULL);
    assert_stream_works(f->device, f->stream);

    accel_stream_destroy(streams[1]);
    streams[1] = new_stream(f->device, options.flags);
    assert_stream_works(f->device, streams[1]);
    for (uint64_t i = 1; i < limit; i++) {
        accel_stream_destroy(streams[i]);
    }
    free(streams);
}

static void *fail_differently(void *unused)
{
    accel_event_wait(NULL, 0);
    return NULL;
}

static void each_thread_has_its_own_message(void **state)
{
    pthread_t thread;

    assert_no_null(accel_device_count(NULL));
    assert_int_equal(pthread_create(&thread, NULL, fail_differently, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_string_equal(accel_last_error(),
                        "accel_device_count: count is NULL");
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_refused_everywhere),
        cmocka_unit_test(objects_of_another_open_device_are_refused),
        cmocka_unit_test(ranges_past_the_end_are_refused_even_if_they_wrap),
        cmocka_unit_test(unknown_names_and_values_are_quoted),
        cmocka_unit_test(structs_of_older_and_newer_versions_work),
        cmocka_unit_test(a_command_buffer_stays_usable_after_each_refusal),
        cmocka_unit_test(one_stream_too_many_is_refused_until_one_goes),
        cmocka_unit_test(each_thread_has_its_own_message),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
