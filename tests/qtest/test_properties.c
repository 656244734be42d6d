/* SPDX-License-Identifier: MIT */
/* The properties that choose the chip. */
#include <stdlib.h>

#include "device.h"

static const char *property(const char *name)
{
    return json_string_value(qmp(
        "qom-get", "'path':'/machine/peripheral/qnpu0','property':'%s'", name));
}

static uint64_t hw_param(unsigned number)
{
    return reg_read(0, QNPU_REG_FIGURE(number));
}

TEST(the_default_is_a_gaudi2_with_96_gib)
{
    char profile[QNPU_PROFILE_NAME_SIZE];

    qemu_start(QNPU0);
    enumerate(0);
    bus_get(REGS(0) + QNPU_REG_PROFILE, profile, sizeof(profile));
    assert_string_equal(profile, "gaudi2");
    assert_string_equal(property("profile"), "gaudi2");
    assert_int_equal(hw_param(QNPU_FIGURE_HBM_SIZE), 96 * GIB);
}

TEST(a_parameter_overrides_the_profile_in_either_order)
{
    const char *const orders[] = {
        QNPU0 ",tpc-count=7,profile=tpu-v5e",
        QNPU0 ",profile=tpu-v5e,tpc-count=7",
        QNPU0 ",profile=tpu-v5e -global qnpu.tpc-count=7",
    };

    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        qemu_start(orders[i]);
        enumerate(0);
        assert_int_equal(hw_param(QNPU_FIGURE_TPC_COUNT), 7);
        assert_int_equal(hw_param(QNPU_FIGURE_HBM_SIZE), 16 * GIB);
    }
}

TEST(each_parameter_is_a_property_that_agrees_with_its_register)
{
    qemu_start(QNPU0 ",profile=gaudi3");
    enumerate(0);
#define CHECK(name, value, text, meaning) \
    assert_int_equal(strtoull(property(text), NULL, 10), hw_param(value));
    QNPU_FIGURES(CHECK)
}

TEST(host_memory_caps_what_can_be_allocated)
{
    start_with_stream(QNPU0 ",host-memory=8M");
    assert_int_equal(reg_read(0, QNPU_REG_MEMORY_LIMIT), 8 * MIB);
    assert_int_equal(command(0, QNPU_CMD_HBM_ALLOC, GIB, 8 * MIB),
                     QNPU_STATUS_NO_MEMORY);
    assert_int_equal(command(0, QNPU_CMD_HBM_ALLOC, GIB, 6 * MIB),
                     QNPU_STATUS_OK);
}

TEST(threads_and_simd_reach_the_chip)
{
    uint64_t threads;

    start_with_stream(QNPU0 SMALL ",threads=1");
    threads = qemu_status("Threads");
    start_with_stream(QNPU0 SMALL ",threads=6,simd=portable");
    assert_int_equal(qemu_status("Threads"), threads + 5);
    assert_string_equal(property("simd"), "portable");
    assert_gemm_is_right(0);
}

TEST(a_bad_value_is_named_in_the_error)
{
    static const struct {
        const char *args, *name, *value;
    } cases[] = {
        { QNPU0 ",profile=gaudi9", "gaudi2", "gaudi9" },
        { QNPU0 ",hbm-size=lots", "hbm-size", "lots" },
        { QNPU0 ",hbm-size=0", "hbm-size", "0" },
        { QNPU0 ",hbm-size=-1", "hbm-size", "-1" },
        { QNPU0 ",hbm-size=99999999999T", "hbm-size", "99999999999T" },
        { QNPU0 ",streams=5000", "streams", "5000" },
        { QNPU0 ",threads=0", "threads", "0" },
        { QNPU0 ",simd=mmx", "portable", "mmx" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        /* QEMU first repeats the option. */
        const char *error = strstr(qemu_refusal(cases[i].args), cases[i].args);

        assert_non_null(error);
        error += strlen(cases[i].args);
        assert_contains(error, cases[i].name);
        assert_contains(error, cases[i].value);
    }
}

TEST(a_property_cannot_change_on_a_running_device)
{
    qemu_start(QNPU0 SMALL);
    assert_contains(qmp_refusal("qom-set",
                                "'path':'/machine/peripheral/qnpu0',"
                                "'property':'hbm-size','value':'2G'"),
                    "cannot change");
    assert_string_equal(property("hbm-size"), "1073741824");
}
