# SPDX-License-Identifier: MIT
"""The driver's suite on other machines, and the short forms of the stress tests."""

import os

from driver_boot import assert_suite_passes, assert_tap_passes
from support import BUILD


def test_the_whole_suite_passes_on_device_1_behind_an_iommu():
    assert_suite_passes("--iommu", "--device 1 --tiers quick,slow,hotplug,iommu")


def test_a_32_bit_program_passes():
    assert_suite_passes("", "--tiers quick", program="driver32")


def test_linux_7_in_qemu_11_passes():
    assert_suite_passes("--kernel 7 --qemu 11", "--tiers quick")


def test_the_pci_device_passes_in_qemu_11():
    qemu = BUILD / "lib/qnpu/qemu-11/qemu-system-x86_64"
    assert_tap_passes([BUILD / "tests/qtest"], env={**os.environ, "QNPU_QEMU": str(qemu)})


def test_races_removal_failed_allocations_and_fuzzing_draw_no_report():
    # The sweep of the probe's allocations takes minutes: see test_release.py.
    topics = "^(races|removal|fuzz)/|^allocation/([^p]|p[^r])|in_a_loop|killed"
    assert_suite_passes("--kernel debug", f"--tiers quick,slow,debug,stress --seconds 5 {topics}")


def test_a_short_soak_and_a_few_rounds_of_removal():
    assert_suite_passes("", "--tiers stress --seconds 30 --rounds 3 ^(soak|rounds)/")
