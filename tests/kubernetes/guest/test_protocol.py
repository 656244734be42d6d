# SPDX-License-Identifier: MIT
"""The device plugin and real devices, against a kubelet made of gRPC's own library."""

import itertools
import queue
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import api_pb2 as api
import grpc
import pytest
from support import BIN

TIMEOUT = 120


def devices():
    """From PCI address to the device's folder in /sys/class/accel."""
    return {(path / "device").resolve().name: path for path in Path("/sys/class/accel").iterdir()}


def run(command, *arguments):
    subprocess.run([BIN / command, *arguments], check=True)


class Kubelet:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.registrations = queue.Queue()
        self.refusals = 0

    def start(self):
        for path in self.folder.iterdir():
            path.unlink()
        handler = grpc.unary_unary_rpc_method_handler(
            self.register, api.RegisterRequest.FromString, api.Empty.SerializeToString
        )
        service = grpc.method_handlers_generic_handler(
            "v1beta1.Registration", {"Register": handler}
        )
        self.server = grpc.server(ThreadPoolExecutor(2), [service])
        self.server.add_insecure_port(f"unix:{self.folder}/kubelet.sock")
        self.server.start()

    def register(self, request, context):
        if self.refusals:
            self.refusals -= 1
            context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")
        # As the real one does, it calls the plugin before it answers.
        own = [("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"unix:{self.folder}/{request.endpoint}", own)
        options = self.call("GetDevicePluginOptions", api.Empty(), api.DevicePluginOptions)
        self.registrations.put((request, options))
        return api.Empty()

    def attach(self):
        registration = self.registrations.get(timeout=TIMEOUT)
        self.lists = self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"", 1000)
        return registration

    def next_list(self):
        reply = api.ListAndWatchResponse.FromString(next(self.lists))
        return {device.ID: device.health for device in reply.devices}

    def wait_for(self, expected):
        while self.next_list() != expected:
            pass

    def call(self, method, request, reply):
        raw = request if isinstance(request, bytes) else request.SerializeToString()
        stub = self.channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")
        return reply.FromString(stub(raw, TIMEOUT))

    def allocate(self, *shares):
        request = api.AllocateRequest(container_requests=[{"devices_ids": ids} for ids in shares])
        return self.call("Allocate", request, api.AllocateResponse).container_responses

    def prefer(self, available, required, count):
        choice = api.ContainerPreferredAllocationRequest(
            available_deviceIDs=available, must_include_deviceIDs=required, allocation_size=count
        )
        request = api.PreferredAllocationRequest(container_requests=[choice])
        reply = self.call("GetPreferredAllocation", request, api.PreferredAllocationResponse)
        return set(reply.container_responses[0].deviceIDs)

    def stop(self):
        self.channel.close()
        self.server.stop(0).wait()


@pytest.fixture
def kubelet():
    with tempfile.TemporaryDirectory() as folder:
        kubelet = Kubelet(folder)
        with subprocess.Popen([BIN / "accel-device-plugin", "--folder", folder]) as plugin:
            try:
                kubelet.start()
                kubelet.registration = kubelet.attach()
                assert kubelet.next_list() == dict.fromkeys(devices(), "Healthy")
                yield kubelet
                kubelet.stop()
            finally:
                plugin.terminate()
        assert plugin.returncode == 0
        assert not (kubelet.folder / "qnpu.sock").exists()


def refusal(call, *arguments):
    with pytest.raises(grpc.RpcError) as error:
        call(*arguments)
    return error.value.code().name, error.value.details()


def test_it_registers_and_grants_each_container_its_own_nodes(kubelet):
    request, options = kubelet.registration
    assert (request.version, request.resource_name) == ("v1beta1", "qnpu.io/accel")
    assert (
        request.options
        == options
        == api.DevicePluginOptions(get_preferred_allocation_available=True)
    )
    ids = sorted(devices())
    assert len(ids) == 8
    shares = ids[5:6], ids[:3]
    for share, grant in zip(shares, kubelet.allocate(*shares), strict=True):
        paths = [f"/dev/accel/{devices()[one].name}" for one in share]
        granted = [(d.host_path, d.container_path, d.permissions) for d in grant.devices]
        assert granted == [(path, path, "rw") for path in paths]


def test_it_prefers_devices_that_are_linked(kubelet):
    # At boot, device N is chip N.
    chips = {int(path.name.removeprefix("accel")): one for one, path in devices().items()}
    links = {
        (one, chips[int(peer.read_text())])
        for one, path in devices().items()
        for peer in path.glob("device/port*/peer")
        if peer.read_text().strip().isdigit()
    }

    def linked(ids):
        return sum(a in ids and b in ids for a, b in links)

    ids = sorted(devices())
    sparse = [ids[0], ids[3], ids[5], ids[6], ids[7]]
    for available, required, count in (ids, [], 4), (ids, ids[7:], 2), (sparse, [], 2):
        sets = [s for s in itertools.combinations(available, count) if set(required) <= set(s)]
        chosen = kubelet.prefer(available, required, count)
        assert chosen in map(set, sets)
        assert linked(chosen) == max(map(linked, sets)) > min(map(linked, sets))


def test_health_is_followed_both_ways_and_so_is_hotplug(kubelet):
    healthy = dict.fromkeys(devices(), "Healthy")
    victim = sorted(healthy)[2]
    run("accel-vm", "inject", "--device", "2", "all-ones")
    kubelet.wait_for(healthy | {victim: "Unhealthy"})
    assert refusal(kubelet.allocate, [victim])[0] == "FAILED_PRECONDITION"
    run("accel-vm", "inject", "--device", "2", "--clear")
    run("accel-smi", "reset", "--device", victim)
    kubelet.wait_for(healthy)

    run("accel-vm", "unplug", "--device", "2")
    kubelet.wait_for({one: "Healthy" for one in healthy if one != victim})
    run("accel-vm", "plug", "--device", "2")
    kubelet.wait_for(healthy)


def test_it_registers_again_with_a_new_kubelet_that_refuses_at_first(kubelet):
    for refusals in 0, 2:
        kubelet.stop()
        kubelet.refusals = refusals
        kubelet.start()
        kubelet.attach()
        assert kubelet.next_list() == dict.fromkeys(devices(), "Healthy")


def test_a_wrong_request_is_refused_with_its_cause(kubelet):
    ids = sorted(devices())
    assert refusal(kubelet.allocate, ["a\n%0Ab"]) == ("NOT_FOUND", "there is no device 'a??0Ab'")
    assert refusal(kubelet.allocate, ["x" * (2 << 20)])[0] == "RESOURCE_EXHAUSTED"
    assert refusal(kubelet.allocate, *[ids[:1]] * 300)[0] == "RESOURCE_EXHAUSTED"
    for required, count in ([], 9), ([], -1), (ids[:2], 1):
        assert refusal(kubelet.prefer, ids, required, count)[0] == "INVALID_ARGUMENT"
    assert refusal(kubelet.call, "Allocate", b"\x0a\x7f", api.Empty)[0] == "INVALID_ARGUMENT"
    assert refusal(kubelet.call, "Other", b"", api.Empty)[0] == "UNIMPLEMENTED"
    assert len(kubelet.allocate(*[ids] * 256)) == 256
