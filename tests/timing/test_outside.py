# SPDX-License-Identifier: MIT
"""Checks against others' work: measurements of real chips, and Perfetto's format."""

import json
import re
import subprocess
import xml.etree.ElementTree as ElementTree
from collections import defaultdict

from llm_command import environment
from support import BIN, ROOT, python_with
from timing_commands import MARKUP, MODELS, SUBJECT, profile

DECODE = """
import sys
from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open(sys.argv[1], "rb").read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size
print(MessageToJson(trace, preserving_proto_field_name=True))
"""


def test_the_errors_meet_their_targets_and_are_those_of_the_manual(tmp_path):
    script = [ROOT / "scripts/silicon/validate.py", "--quick", "--plot", tmp_path / "errors.svg"]
    text = subprocess.check_output(
        ["/usr/bin/python3", "-B", *script], env=environment(), text=True
    )
    manual = (ROOT / "docs/timing.md").read_text()
    groups = re.findall(r"^(\w.*?) +(\d+) +([\d.]+%) +([\d.]+%) +([\d.]+%)", text, re.M)
    assert len(groups) == 5 and text.count("%, met") == 15
    for cells in groups:
        assert f"| {' | '.join(cells)} |" in manual
    meshes = [line.split() for line in text.splitlines()[-12:]]
    for cells in meshes:
        assert f"| {' | '.join(cells[:9])} |" in manual
    drawn = (tmp_path / "errors.svg").read_text()
    assert len(ElementTree.fromstring(drawn).findall(".//{*}circle")) > 60
    assert drawn == (ROOT / "docs/timing-errors.svg").read_text()


def slices_by_track(path):
    """From (clock, engine) to slices as (name, start, end), which must not overlap."""
    python = python_with("perfetto", "protobuf")
    packets = json.loads(subprocess.check_output([python, "-I", "-c", DECODE, path]))["packet"]
    tracks, begun, slices = {}, {}, defaultdict(list)
    for packet in packets:
        assert packet["trusted_packet_sequence_id"]
        if track := packet.get("track_descriptor"):
            assert track["uuid"] not in tracks
            above = tracks[track["parent_uuid"]] if "parent_uuid" in track else ()
            tracks[track["uuid"]] = (*above, track["name"])
            continue
        event, time = packet["track_event"], int(packet["timestamp"])
        clock, _, engine = tracks[event["track_uuid"]]
        own = slices[clock, engine]
        if event["type"] == "TYPE_SLICE_BEGIN":
            assert not own or own[-1][2] <= time
            begun[event["track_uuid"]] = event["name"], time
        else:
            name, start = begun.pop(event["track_uuid"])
            assert event["type"] == "TYPE_SLICE_END" and start <= time
            own.append((name, start, time))
    assert not begun
    return slices


def test_perfettos_own_definition_reads_a_track_for_each_engine_and_clock(tmp_path):
    summary = profile(tmp_path, BIN / "accel-llm", "estimate", "--config", MODELS / "gpt2.json")
    slices = slices_by_track(tmp_path / "trace.pftrace")
    for clock, key in ("Modelled time", "modelled_us"), ("Host time", "host_us"):
        jobs = slices[clock, "Jobs"]
        assert len(jobs) == summary["jobs"]
        assert abs(sum(end - start for _, start, end in jobs) - 1000 * summary[key]) <= len(jobs)
        names = {
            name
            for engine in ("MME", "TPC", "DMA0", "DMA1")
            for name, _, _ in slices[clock, engine]
        }
        assert names == {op["name"] for op in summary["ops"]}
        assert any("transformer.h.11.mlp.c_fc" in name for name, _, _ in slices[clock, "MME"])


def test_a_name_reaches_the_trace_as_it_is(tmp_path):
    profile(tmp_path, SUBJECT, 1, 1, MARKUP, b"\xff" * 5000)
    names = [
        name for name, _, _ in slices_by_track(tmp_path / "trace.pftrace")["Host time", "DMA0"]
    ]
    assert names == [MARKUP, "\ufffd" * 4096]
