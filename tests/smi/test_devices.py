# SPDX-License-Identifier: MIT
"""accel-smi on the kernel's driver: work, names, faults and hotplug."""

import concurrent.futures
import csv
import io
import json
import shlex

import pytest
from smi_support import FORMULA, HOSTILE, SMI, Lab
from support import BUILD, wait_until
from vm_support import TIMEOUT, output

MIB = 2**20
QUOTED = shlex.quote(SMI)


@pytest.fixture(scope="module")
def lab():
    with Lab(2) as lab:
        yield lab


def scrape_until(lab, condition):
    """The first scrape that meets the condition, skipping those where a chip is not responding."""
    seen = []

    def met():
        seen[:] = [lab.scrape()]
        return all(value for _, value in seen[0].find("responding")) and condition(seen[0])

    wait_until(met)
    return seen[0]


def unshared(lab, script):
    """The script's mounts disappear when it ends."""
    return lab.run("unshare", "--mount", "sh", "-ec", script)


def test_utilization_power_and_temperature_follow_the_work(lab):
    one = {"device": "accel1"}
    with lab.load(1, "mme"):
        busy = scrape_until(
            lab,
            lambda m: (
                m("utilization_ratio", **one) > 0.5
                and m("power_watts", **one) > 400
                and m("temperature_celsius", **one) > 45
            ),
        )
    assert busy("engine_utilization_ratio", engine="mme", **one) > 0.4
    assert busy("engine_utilization_ratio", engine="tpc", **one) == 0
    assert busy("hbm_used_bytes", **one) >= 64 * MIB
    assert busy("process_busy_seconds_total", **one) > 0
    assert busy("utilization_ratio", device="accel0") == 0
    assert busy("power_watts", device="accel0") == 100
    assert busy("temperature_celsius", device="accel0") == 35

    idle = scrape_until(lab, lambda m: m("utilization_ratio", **one) == 0)
    assert idle("power_watts", **one) < 101
    assert idle("hbm_used_bytes", **one) == 0
    # The profile draws 100 W at rest and 600 W at work.
    assert idle("energy_joules_total", **one) > 500 * idle("busy_seconds_total", **one) > 0
    scrape_until(
        lab, lambda m: m("temperature_celsius", **one) < idle("temperature_celsius", **one)
    )


def test_a_name_stays_text_in_every_format(lab):
    with lab.load(0, "idle", FORMULA) as first, lab.load(1, "idle", HOSTILE) as second:
        table = output(lab.smi())
        raw = output(lab.smi("--json"))
        sheet = output(lab.smi("query", "--processes", "--fields", "device,pid,name,hbm_bytes"))
        metrics = lab.scrape()

    shown = "\\x1b[2J\\x0a\ufffd\\u009bx\ufffd\ufffd"
    assert [line.split() for line in table.splitlines()[-2:]] == [
        ["accel0", str(first), "64", "2", "0.0s", FORMULA.decode()],
        ["accel1", str(second), "64", "2", "0.0s", shown],
    ]
    assert raw.isascii()
    assert "\x1b" not in raw
    assert [process["name"] for process in json.loads(raw)["processes"]] == [
        FORMULA.decode(),
        "\x1b[2J\n\ufffd\x9bx\ufffd\ufffd",
    ]
    assert list(csv.reader(io.StringIO(sheet)))[1:] == [
        ["accel0", str(first), "'" + FORMULA.decode(), str(64 * MIB)],
        ["accel1", str(second), shown, str(64 * MIB)],
    ]
    assert metrics.find("process_hbm_bytes") == [
        ({"device": "accel0", "pid": str(first), "process": FORMULA.decode()}, 64 * MIB),
        ({"device": "accel1", "pid": str(second), "process": shown}, 64 * MIB),
    ]


def test_health_works_each_engine_of_the_chosen_device(lab):
    before = lab.scrape()
    assert [result["ok"] for result in lab.json("health", "-d", "0000:01:00.0")] == [True]
    after = scrape_until(lab, lambda _: True)
    grown = [
        (labels["device"], labels["engine"])
        for labels, value in after.find("engine_busy_seconds_total")
        if value > before("engine_busy_seconds_total", **labels)
    ]
    assert grown == [("accel0", engine) for engine in ("mme", "tpc", "dma0", "dma1", "nic")]


def test_errors_and_links_are_counted_where_they_happen(lab):
    lab.inject(1, "ecc-corrected")
    lab.inject(1, "link-down")
    down = scrape_until(lab, lambda m: m("errors_total", device="accel1", kind="link_downs") == 1)
    assert [value for _, value in down.find("errors_total", kind="ecc_corrected")] == [0, 1]
    assert [value for _, value in down.find("link_up", device="accel1", peer="0")] == [0] * 3
    lab.inject(1, "--clear")
    scrape_until(lab, lambda m: [value for _, value in m.find("link_up")] == [1] * 6)

    files = output(lab.sh("cd /sys/class/accel/accel1/device/errors; grep . *")).split()
    device = lab.json("-d", "1")["devices"][0]
    resets = {"engine_resets": "engine", "chip_resets": "chip", "hbm_losses": "pci"}
    counts = device["errors"] | {file: device["resets"][kind] for file, kind in resets.items()}
    assert sorted(files) == sorted(f"{name}:{count}" for name, count in counts.items())


def test_a_scrape_works_while_a_chip_hangs_and_recovers(lab):
    one = {"device": "accel1"}
    before = lab.scrape()
    lab.inject(1, "chip-hang")
    with lab.load(1, "dma1"):
        hung = scrape_until(lab, lambda m: m("utilization_ratio", **one) > 0.1)
    assert hung("hbm_read_bytes_total", **one) == before("hbm_read_bytes_total", **one)
    assert hung.health("accel1") == "running"
    scrape_until(lab, lambda m: m("resets_total", kind="chip", **one) == 1)


def test_reset_brings_back_a_device_that_wedged_while_idle(lab):
    one = {"device": "accel1"}
    with lab.load(1, "idle"):
        refused = lab.smi("reset", "-d", "1")
        assert refused.returncode == 1
        assert b"in use by process" in refused.stderr
        before = lab.scrape()
        assert before("resets_total", kind="pci", **one) == 0

        lab.inject(1, "all-ones")
        wait_until(lambda: lab.scrape().health("accel1") == "wedged")
        wedged = lab.scrape()
        assert wedged.health("accel0") == "running"
        assert wedged.find("power_watts", **one) == []
        assert wedged.find("utilization_ratio", **one) == []
        assert wedged("energy_joules_total", **one) >= before("energy_joules_total", **one)
        assert lab.smi("health", "-d", "1").returncode == 1
        assert b"off the bus" in lab.smi("reset", "-d", "1").stderr

        lab.inject(1, "--clear")
        assert output(lab.smi("reset", "-d", "accel1")) == "accel1 was reset, and is running\n"
        assert lab.json("reset", "-d", "1", "--force")[0]["ok"]
    assert lab.scrape()("resets_total", kind="pci", **one) == 2
    output(lab.smi("health", "-d", "1"))


def test_a_reset_that_does_not_help_fails(lab):
    lab.inject(0, "failed-boot")
    result = lab.smi("reset", "-d", "0")
    assert result.returncode == 1
    assert b"did not come back" in result.stderr
    assert lab.scrape().health("accel0") == "wedged"
    output(lab.smi("reset", "-d", "0"))


def test_anyone_may_watch_but_only_root_may_reset(lab):
    # The build may be in a folder that others cannot enter.
    result = unshared(
        lab,
        f"""mount -t tmpfs none /mnt; mkdir /mnt/bin /mnt/lib
        cp {QUOTED} /mnt/bin; cp {shlex.quote(str(BUILD))}/lib/libaccel.so.0 /mnt/lib
        chmod -R a+rX /mnt; cd /
        setpriv --reuid 65534 /mnt/bin/accel-smi query --fields health --no-header
        setpriv --reuid 65534 /mnt/bin/accel-smi reset -d 0""",
    )
    assert (result.returncode, result.stdout) == (1, b"running\nrunning\n")
    assert b"takes root" in result.stderr


def test_only_the_nodes_in_dev_are_counted_whatever_their_names(lab):
    hide = "cp -a /dev/accel/accel1 /run/node; mount -t tmpfs none /dev/accel"
    result = unshared(
        lab,
        f"""{hide}; mv /run/node /dev/accel/accel7; touch /dev/accel/accel0
        {QUOTED} query --fields index,name,chip_id,pci_address --no-header
        rm /dev/accel/accel7; {QUOTED}""",
    )
    assert (result.returncode, result.stdout) == (1, b"0,accel7,1,0000:02:00.0\n")
    assert b"a container must be given" in result.stderr


def test_a_device_whose_files_are_gone_is_absent(lab):
    # Mimic the moment during an unbind when the node exists but the driver's files do not.
    result = unshared(
        lab,
        f"""cd /; device=$(realpath /sys/class/accel/accel0/device)
        mount -t tmpfs none $device; mkdir -p $device/accel/accel0
        ln -s $device $device/accel/accel0/device; ln -s /sys/bus/pci/drivers/qnpu $device/driver
        {QUOTED} query --fields name,health,hbm.total_bytes --no-header
        {QUOTED} >/dev/null; {QUOTED} topo >/dev/null; {QUOTED} metrics >/dev/null""",
    )
    assert output(result) == f"accel0,absent,\naccel1,running,{96 * 2**30}\n"


def test_a_device_that_is_being_reset_says_so(lab):
    again_and_again = f"while [ ! -e /run/enough ]; do {QUOTED} reset -d 0 >/dev/null || exit; done"
    with lab.start(again_and_again) as resets:
        wait_until(lambda: lab.scrape().health("accel0") == "resetting")
        output(lab.sh("touch /run/enough"))
        assert resets.wait(TIMEOUT) == 0
    assert lab.scrape().health("accel0") == "running"


def test_every_scrape_works_while_a_device_goes_and_comes(lab):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for action, health in ("unplug", None), ("plug", "running"):
            change = pool.submit(lab.do, action, "--device", 0)
            while not change.done():
                assert lab.scrape().health("accel1") == "running"
            output(change.result())
            assert lab.scrape().health("accel0") == health
    scrape_until(lab, lambda m: m("utilization_ratio", device="accel0") == 0)
