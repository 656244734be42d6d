# SPDX-License-Identifier: MIT
"""The driver's suite in full on each kernel, and the long forms of the stress tests."""

from driver_boot import assert_suite_passes


def test_the_whole_suite_draws_no_report_from_the_debug_kernel():
    assert_suite_passes("--kernel debug --iommu", "--tiers quick,slow,debug")


def test_the_iommu_and_vfio_draw_no_report_from_the_debug_kernel():
    # vfio-pci maps the whole HBM BAR, and KASAN shadows an eighth of that.
    assert_suite_passes("--kernel debug --iommu --set hbm-size=512M", "--tiers iommu")


def test_the_whole_suite_passes_on_linux_7_with_two_cpus():
    assert_suite_passes("--kernel 7 --iommu --cpus 2", "--tiers quick,slow,hotplug,iommu")


def test_a_soak_of_ten_minutes():
    assert_suite_passes("", "--tiers stress --seconds 600 ^soak/")


def test_a_soak_of_ten_minutes_with_two_cpus():
    assert_suite_passes("--cpus 2", "--tiers stress --seconds 600 ^soak/")


def test_a_hundred_rounds_each_of_reset_unbind_and_hot_unplug():
    assert_suite_passes("", "--tiers stress --rounds 100 ^rounds/")


def test_200_rounds_each_of_reset_and_hot_unplug_with_two_cpus():
    assert_suite_passes("--cpus 2", "--tiers stress --rounds 200 ^rounds/.*(reset|unplug)")


def test_200_rounds_each_of_reset_and_hot_unplug_with_four_cpus():
    assert_suite_passes("--cpus 4", "--tiers stress --rounds 200 ^rounds/.*(reset|unplug)")


def test_ten_minutes_of_fuzzing_ioctls_draw_no_report():
    assert_suite_passes("--kernel debug", "--tiers stress --seconds 600 ^fuzz/")
