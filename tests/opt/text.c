/* SPDX-License-Identifier: MIT */
/* The text form of graphs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

#define HEAD "accel-ir 1\n%x = input \"x\" : f32[4, 6]\n"

/* Destroys the graph. */
static char *text_of(struct accel_graph *graph)
{
    char *text;

    assert_ok(accel_graph_to_text(graph, &text));
    accel_graph_destroy(graph);
    return text;
}

static void printed_text_is_read_back_as_it_was(void **state)
{
    static const char *const paths[] = { SAMPLES "kinds.ir",
                                         SAMPLES "folded.ir" };

    for (size_t i = 0; i < COUNT(paths); i++) {
        size_t size;
        char *sample = read_file(paths[i], &size);
        char *printed = text_of(parse(sample));

        assert_string_equal(printed, sample);
        free(printed);
        free(sample);
    }
}

static void constants_keep_every_bit(void **state)
{
    static uint32_t in[4096], out[4096];
    const struct fixture *f = *state;
    uint64_t seed = 1;

    for (size_t i = 0; i < COUNT(in); i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        in[i] = seed >> 32;
    }
    for (enum accel_dtype dtype = 1; accel_dtype_size(dtype); dtype++) {
        const accel_dim count = sizeof(in) / accel_dtype_size(dtype);
        struct accel_binding y = { new_buffer(f->device, sizeof(out)), 0 };
        const struct accel_launch launch = { sizeof(launch), &y, 1, NULL, 0 };
        struct accel_recipe *recipe;
        struct accel_graph *graph;

        assert_ok(accel_graph_create(&graph));
        assert_ok(accel_graph_output(
            graph, "y", accel_graph_constant(graph, dtype, 1, &count, in)));

        char *text = text_of(graph);

        graph = parse(text);
        assert_ok(accel_graph_compile(graph, f->device, NULL, &recipe));
        assert_ok(accel_recipe_launch(recipe, f->stream, &launch));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_ok(accel_buffer_read(y.buffer, 0, out, sizeof(out)));
        assert_memory_equal(in, out, sizeof(in));
        accel_buffer_destroy(y.buffer);
        accel_recipe_destroy(recipe);
        accel_graph_destroy(graph);
        free(text);
    }
}

static void a_name_of_any_bytes_comes_back(void **state)
{
    const struct fixture *f = *state;
    struct accel_tensor_info info = { .struct_size = sizeof(info) };
    struct accel_recipe *recipe;
    struct accel_graph *graph;
    char name[256] = "";

    for (unsigned i = 0; i < 255; i++) {
        name[i] = (char)(i + 1);
    }
    assert_ok(accel_graph_create(&graph));
    assert_ok(accel_graph_set_scope(graph, name));
    assert_non_null(accel_graph_input(graph, name, ACCEL_U8, 0, NULL));

    char *text = text_of(graph);

    graph = parse(text);
    assert_ok(accel_graph_compile(graph, f->device, NULL, &recipe));
    assert_ok(accel_recipe_get_tensor(recipe, 0, NULL, &info));
    assert_string_equal(info.name, name);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(graph);
    free(text);
}

static void a_bom_crlf_and_comments_change_nothing(void **state)
{
    char *clean = text_of(parse(HEAD "%c = constant : i8[2] = [1, 2]\n"));
    char *saved = text_of(parse("\xef\xbb\xbf# Hello\r\naccel-ir 1\r\n\r\n"
                                "\t%x=input \"x\":f32[ 2*2,(1 + 2)*2 ] # \"\r\n"
                                "%c = constant : i8[2] = [1, # one\r\n 2,]"));

    assert_string_equal(clean, saved);
    free(clean);
    free(saved);
}

/* Written out, the last of these would have 2^200 terms. */
static void sizes_that_share_parts_give_a_short_text(void **state)
{
    struct accel_graph *graph;

    assert_ok(accel_graph_create(&graph));

    accel_dim size = accel_graph_symbol(graph, "T", 0, 1000);

    for (unsigned i = 0; i < 200; i++) {
        size = accel_dim_max(graph, accel_dim_div(graph, size, 3),
                             accel_dim_sub(graph, 900, size));
    }
    assert_non_null(accel_graph_input(graph, "x", ACCEL_U8, 1, &size));

    char *text = text_of(graph), *again = text_of(parse(text));

    assert_in_range(strlen(text), 200 * 20, 200 * 100);
    assert_string_equal(text, again);
    free(text);
    free(again);
}

static void an_error_gives_line_column_and_cause(void **state)
{
    static const char *const cases[][2] = {
        { "", "t:1:1: expected 'accel-ir', but the text ends" },
        { "accel-ir 2", "t:1:10: this library reads version 1, not 2" },
        { "\xff\xfe"
          "a",
          "t:1:1: the text is UTF-16" },
        { HEAD "%y = frob %x", "t:3:6: there is no op 'frob'" },
        { HEAD "%y = exp %z", "t:3:10: %z is not defined" },
        { HEAD "%x = exp %x", "t:3:1: %x is defined twice" },
        { HEAD "%y = add %x", "t:3:6: add: it takes 2 operands, not 1" },
        { HEAD "%y = exp %x : f32[4]", "exp gives f32[4, 6], not f32[4]" },
        { HEAD "%y = cast %x", "it needs an element type" },
        { HEAD "%y = softmax %x", "softmax needs the attribute 'axis'" },
        { HEAD "%y = softmax %x axis=2", "there is no axis 2 in a rank of 2" },
        { HEAD "%y = softmax %x axis=0 axis=0", "t:3:24: axis is given twice" },
        { HEAD "%y = reduce %x reduction=mode axis=0",
          "'mode', not one of: sum, mean" },
        { HEAD "%y = view %x offset=1 strides=[1] : f32[24]",
          "past the end of its operand (25 > 24)" },
        { HEAD "%y = view %x offset=0 strides=[1] : f32[2, 2]",
          "there are 1 strides for 2 axes" },
        { HEAD "%y = constant : u8[2] = [1]",
          "1 bytes of data, but [2] needs 2" },
        { HEAD "%y = constant : u8[1] = [256]",
          "t:3:26: 256 is not from 0 to 255" },
        { HEAD "%y = scalar value=1e39 : f32", "within the range of f32" },
        { HEAD "%y = scalar value=1.5 : i32",
          "expected an integer, not '1.5'" },
        { HEAD "scope \"é\" x",
          "t:3:11: expected the end of the line, not 'x'" },
        { HEAD "scope \"open\n\"", "t:3:7: this string is not closed" },
        { HEAD "%y = input \"y\" : f32[N]", "t:3:22: N is not defined" },
        { HEAD "%y = input \"y\" : f32[1, 1, 1, 1, 1, 1, 1, 1, 1]",
          "at most 8 axes" },
        { HEAD "%y = input \"y\" tensor=0 : f32[]",
          "tensor number 0 is taken" },
        { HEAD "%o = output \"y\" %x\n%y = exp %o", "which has no value" },
        { HEAD "store %x, %x", "operand 1 is part of the destination" },
        { HEAD "size r = round()", "needs a line 'after slice'" },
        { HEAD "%t = view %x offset=0 strides=[1, 6] : f32[6, 4]\n"
               "%i = range start=0 : i32[2]\n%y = gather %t, %i",
          "operand 0 is not evenly spaced, contiguous rows" },
        { HEAD "after fuse-elementwise\n%a = exp %x fused_into=%b\n"
               "%b = exp %a\noutput \"a\" %a",
          "t:4:24: exp: it cannot be fused: not all of its uses" },
    };
    struct accel_graph *graph;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_fails(accel_graph_from_text(cases[i][0], strlen(cases[i][0]),
                                           "t", &graph),
                     ACCEL_ERROR_INVALID, cases[i][1]);
        assert_null(graph);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(printed_text_is_read_back_as_it_was),
        cmocka_unit_test(constants_keep_every_bit),
        cmocka_unit_test(a_name_of_any_bytes_comes_back),
        cmocka_unit_test(a_bom_crlf_and_comments_change_nothing),
        cmocka_unit_test(sizes_that_share_parts_give_a_short_text),
        cmocka_unit_test(an_error_gives_line_column_and_cause),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
