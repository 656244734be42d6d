# SPDX-License-Identifier: MIT
"""Real Kubernetes, and every manifest. The tests share one cluster, and run in order."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import support
from support import BUILD, ROOT

MANIFESTS = ROOT / "integrations/kubernetes/manifests"
KUBECTL = BUILD / "lib/qnpu/cluster/kubernetes/bin/kubectl"
RESOURCE = "qnpu.io/accel"
METRICS = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default"
NODES = ["node-0", "node-1"]

wait_until = partial(support.wait_until, seconds=400, pause=0.5)


class Cluster:
    def __init__(self, state):
        self.command = [BUILD / "bin/accel-cluster", "--state", state]
        self.state = state
        self.applied = {"plugin.yaml", "exporter.yaml"}

    def inside(self, *command):
        return [*self.command, "run", "--", *command]

    def run(self, *command):
        return subprocess.check_output(self.inside(*command), text=True, stdin=subprocess.DEVNULL)

    def ask(self, url, user=None):
        keys = [self.state / f"keys/{user}.{kind}" for kind in ("crt", "key") if user]
        return self.run(sys.executable, Path(__file__).with_name("ask.py"), url, *keys).splitlines()

    def on_node(self, node, *command):
        return self.run("accel-vm", "exec", "--vm", node, "--", *command)

    def kubectl(self, *arguments, **options):
        """Sends the request from outside the cluster, as a user would."""
        own = [f"--kubeconfig={self.state}/kubeconfig", f"--cache-dir={self.state}/kubectl"]
        return subprocess.check_output([KUBECTL, *own, *arguments], text=True, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def apply(self, name):
        self.applied.add(name)
        self.kubectl("apply", "--filename", MANIFESTS / name)

    def allocatable(self, node):
        return int(self.get("node", node)["status"]["allocatable"][RESOURCE])

    def servers(self):
        """The pods that are ready, by name."""
        return {
            pod["metadata"]["name"]: pod
            for pod in self.get("pods", "--selector=app=llama-server")["items"]
            if "deletionTimestamp" not in pod["metadata"]
            and any(each["ready"] for each in pod["status"].get("containerStatuses", []))
        }

    def scale(self, count):
        self.kubectl("scale", "deployment/llama-server", f"--replicas={count}")
        wait_until(lambda: len(self.servers()) == count)

    def device_of(self, pod):
        return self.kubectl("exec", pod, "--", "ls", "/dev/accel").strip()

    @contextlib.contextmanager
    def load(self, clients):
        """Asks the Service for text until the block ends. The list then has each outcome."""
        address = self.get("service", "llama-server")["spec"]["clusterIP"]
        script = Path(__file__).with_name("load.py")
        command = self.inside(sys.executable, script, f"http://{address}:8080", str(clients))
        outcomes = []
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            outcomes.append(json.loads(process.stdout.readline()))
            yield outcomes
            outcomes += map(json.loads, process.communicate()[0].splitlines())
        assert process.returncode == 0


def namespace_members(namespace):
    found = []
    for path in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            found += [path] if os.readlink(path) == namespace else []
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster") / "a b")
    model = subprocess.check_output([ROOT / "scripts/setup/gguf", BUILD / "bin", ""], text=True)
    try:
        printed = subprocess.check_output([*cluster.command, "up", "--model", model.strip()])
        assert shlex.split(printed.decode()) == ["export", f"KUBECONFIG={cluster.state}/kubeconfig"]
        namespace = cluster.run("readlink", "/proc/self/ns/net").strip()
        assert len(namespace_members(namespace)) > 6
        yield cluster
    finally:
        subprocess.run([*cluster.command, "down"], check=True)
    assert not cluster.state.exists()
    assert not namespace_members(namespace)


def test_the_network_has_no_way_out_and_strangers_are_refused(cluster):
    links = json.loads(cluster.run("ip", "-json", "link"))
    assert sorted(link["ifname"] for link in links) == ["lan", "lo", *NODES]
    assert "default" not in cluster.run("ip", "route")

    exporter = cluster.get("pods", "-nkube-system", "-lapp=accel-exporter")["items"][0]
    api = f"https://{exporter['status']['podIP']}:9443{METRICS}/accel_utilization_ratio"
    for url, known, stranger, refusal in (
        ("https://10.77.0.1:6443/api", "admin", "etcd", "401"),
        ("https://10.77.0.10:10250/pods", "admin", "etcd", "401"),
        ("https://127.0.0.1:2379/version", "etcd", "admin", "no session"),
        (api, "proxy", "admin", "401"),
    ):
        statuses = [cluster.ask(url, user)[0] for user in (known, stranger, None)]
        assert statuses == ["200", refusal, refusal], url


def test_nodes_have_their_devices_and_labels(cluster):
    for node in NODES:
        assert cluster.allocatable(node) == 2
    labels = "--selector=qnpu.io/profile=gaudi2,qnpu.io/topology=all-to-all-4"
    wait_until(lambda: len(cluster.get("nodes", labels)["items"]) == 2)


def test_external_metrics_cover_every_node_and_take_a_selector(cluster):
    def devices(query):
        reply = cluster.kubectl("get", f"--raw={METRICS}/accel_utilization_ratio{query}")
        labels = [item["metricLabels"] for item in json.loads(reply)["items"]]
        return sorted((each["node"], each["device"]) for each in labels)

    everything = [(node, device) for node in NODES for device in ("accel0", "accel1")]
    wait_until(lambda: devices("") == everything)
    assert devices("?labelSelector=node%3Dnode-1,device+notin+(accel0)") == everything[3:]


def test_a_pod_sees_only_its_device_and_one_that_asks_too_much_waits(cluster):
    manifest = (MANIFESTS / "gemm-pod.yaml").read_text()
    greedy = manifest.replace("{name: gemm}", "{name: greedy}").replace("accel: 1", "accel: 3")
    cluster.kubectl("apply", "--filename=-", input=greedy)
    cluster.apply("gemm-pod.yaml")
    wait_until(lambda: cluster.get("pod", "gemm")["status"]["phase"] in ("Succeeded", "Failed"))
    *devices, result = cluster.kubectl("logs", "gemm").splitlines()
    assert devices in (["accel0"], ["accel1"])
    assert json.loads(result)["checked"] > 0 and json.loads(result)["backend"] == "drm"

    status = cluster.get("pod", "greedy")["status"]
    assert status["phase"] == "Pending"
    assert f"2 Insufficient {RESOURCE}" in status["conditions"][0]["message"]
    cluster.kubectl("delete", "pod", "gemm", "greedy")


def test_an_indexed_job_reduces_across_nodes(cluster):
    cluster.apply("collective-job.yaml")
    wait_until(lambda: cluster.get("job", "all-reduce")["status"].get("conditions"))
    assert cluster.get("job", "all-reduce")["status"].get("completedIndexes") == "0,1"
    pods = cluster.get("pods", "--selector=job-name=all-reduce")["items"]
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == NODES
    printed = [cluster.kubectl("logs", pod["metadata"]["name"]) for pod in pods]
    (result,) = (json.loads(text) for text in printed if text)
    assert result["ranks"] == 4
    cluster.kubectl("delete", "job", "all-reduce")


def test_the_plugin_registers_again_after_the_kubelet_restarts(cluster):
    selectors = "--selector=app=accel-device-plugin", "--field-selector=spec.nodeName=node-1"
    (pod,) = cluster.get("pods", "-nkube-system", *selectors)["items"]

    def registrations():
        with contextlib.suppress(subprocess.CalledProcessError):
            log = cluster.kubectl("logs", "-nkube-system", pod["metadata"]["name"])
            return log.count("registered with")

    before = registrations()
    cluster.on_node("node-1", "sh", "-c", "kill $(cat /run/kubelet.pid)")
    wait_until(lambda: registrations() == before + 1)
    wait_until(lambda: cluster.allocatable("node-1") == 2)


def test_a_failed_device_is_withdrawn_and_its_server_replaced(cluster):
    cluster.apply("llama-server.yaml")
    ((name, pod),) = wait_until(cluster.servers).items()
    node, device = pod["spec"]["nodeName"], cluster.device_of(name)
    inject = ["accel-vm", "inject", "--vm", node, "--device", device.removeprefix("accel")]

    start = time.monotonic()
    cluster.run(*inject, "all-ones")
    wait_until(lambda: cluster.allocatable(node) == 1, seconds=10)
    print(f"allocatable fell after {time.monotonic() - start:.1f} s")

    (successor,) = wait_until(lambda: cluster.servers().keys() - {name})
    place = cluster.servers()[successor]["spec"]["nodeName"], cluster.device_of(successor)
    assert place != (node, device)
    with cluster.load(1) as outcomes:
        pass
    assert all("Paris" in outcome["text"] for outcome in outcomes)

    cluster.run(*inject, "--clear")
    cluster.on_node(node, "accel-smi", "reset", "--device", device)
    wait_until(lambda: cluster.allocatable(node) == 2)


def test_no_request_fails_while_one_of_two_replicas_is_drained(cluster):
    cluster.scale(2)
    assert sorted(pod["spec"]["nodeName"] for pod in cluster.servers().values()) == NODES
    (leaving,) = (p for p in cluster.servers().values() if p["spec"]["nodeName"] == "node-1")

    def has_served():
        url = f"http://{leaving['status']['podIP']}:8080/metrics"
        status, *lines = cluster.ask(url)
        return status == "200" and "llamacpp:tokens_predicted_total 0" not in lines

    with cluster.load(2) as outcomes:
        wait_until(has_served)
        cluster.kubectl("drain", "node-1", "--ignore-daemonsets", "--timeout=400s")
        wait_until(lambda: len(cluster.servers()) == 2)
    cluster.kubectl("uncordon", "node-1")
    print(f"{len(outcomes)} requests")
    assert len(outcomes) > 4 and all("Paris" in outcome["text"] for outcome in outcomes)


def test_load_adds_a_replica_and_idleness_removes_it(cluster):
    def replicas():
        return cluster.get("deployment", "llama-server")["spec"]["replicas"]

    cluster.scale(1)
    cluster.apply("autoscaler.yaml")
    wait_until(lambda: cluster.get("hpa", "llama-server")["status"].get("currentMetrics"))
    wait_until(lambda: replicas() == 1)
    with cluster.load(4):
        wait_until(lambda: len(cluster.servers()) == 2)
    wait_until(lambda: replicas() == 1)


def test_every_manifest_was_applied(cluster):
    assert cluster.applied == {path.name for path in MANIFESTS.iterdir()}
