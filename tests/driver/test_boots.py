# SPDX-License-Identifier: MIT
"""The driver's suite on other machines, and the short forms of the stress tests."""

import os

from driver_boot import assert_suite_passes, assert_tap_passes
from support import BUILD
from vm_support import output, run


def test_the_whole_suite_passes_on_device_1_behind_an_iommu():
    assert_suite_passes("--iommu", "--device 1 --tiers quick,slow,hotplug,iommu")


def test_a_32_bit_program_passes():
    assert_suite_passes("", "--tiers quick", program="driver32")


def test_linux_7_in_qemu_11_passes():
    assert_suite_passes("--kernel 7 --qemu 11", "--tiers quick")


def test_the_pci_device_passes_in_qemu_11():
    qemu = BUILD / "lib/qnpu/qemu-11/qemu-system-x86_64"
    assert_tap_passes([BUILD / "tests/qtest"], env={**os.environ, "QNPU_QEMU": str(qemu)})


def test_hbm_is_reserved_as_cached_memory():
    """Each mapping of a BAR gets the memory type that is reserved for its range."""
    files = ["/sys/class/accel/accel0/device/resource", "/sys/kernel/debug/x86/pat_memtype_list"]
    lines = output(run("cat", *files)).splitlines()
    start, last, _ = (int(word, 16) for word in lines[4].split())
    assert f"PAT: [mem {start:#018x}-{last + 1:#018x}] write-back" in lines


def test_races_removal_failed_allocations_and_fuzzing_draw_no_report():
    # The sweep of the probe's allocations takes minutes: see test_release.py.
    topics = "^(races|removal|fuzz)/|^allocation/([^p]|p[^r])|in_a_loop|killed"
    assert_suite_passes("--kernel debug", f"--tiers quick,slow,debug,stress --seconds 5 {topics}")


def test_a_short_soak_and_a_few_rounds_of_removal():
    assert_suite_passes("", "--tiers stress --seconds 30 --rounds 3 ^(soak|rounds)/")


def test_resets_and_hot_plugs_under_load_with_several_cpus():
    assert_suite_passes("--cpus 4", "--tiers stress --rounds 10 ^rounds/.*reset")
    assert_suite_passes("--cpus 2", "--tiers stress --rounds 5 ^rounds/.*(reset|unplug)")
