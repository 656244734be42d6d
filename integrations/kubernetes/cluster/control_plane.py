# SPDX-License-Identifier: MIT
"""The commands for etcd and the control plane. They run in the folder that holds the keys."""

import subprocess

from layout import API_PORT, CONTROL, SERVICES

ETCD = "https://127.0.0.1:2379"
# This lets a Deployment's pod fail. Otherwise its container would restart on the same device.
FEATURES = {"ContainerRestartRules": True}


def command(program: str, options: dict[str, object]) -> list[str]:
    return [program, *(f"--{name}={value}" for name, value in options.items())]


def get(*arguments: str) -> str | None:
    """The API server's response, or None if it refuses or does not answer."""
    ask = ["kubectl", "--request-timeout=20s", "get", *arguments]
    result = subprocess.run(ask, capture_output=True, text=True)
    return None if result.returncode else result.stdout


def is_ready() -> bool:
    return get("--raw=/readyz") is not None


def commands() -> list[list[str]]:
    features: dict[str, object] = {
        "feature-gates": ",".join(f"{name}={on}" for name, on in FEATURES.items())
    }
    etcd: dict[str, object] = {
        "data-dir": "../etcd",
        "listen-client-urls": ETCD,
        "advertise-client-urls": ETCD,
        "listen-peer-urls": "https://127.0.0.1:2380",
        "initial-advertise-peer-urls": "https://127.0.0.1:2380",
        "initial-cluster": "default=https://127.0.0.1:2380",
    }
    for side in "", "peer-":
        etcd[f"{side}cert-file"] = "etcd.crt"
        etcd[f"{side}key-file"] = "etcd.key"
        etcd[f"{side}trusted-ca-file"] = "etcd-ca.crt"
        etcd[f"{side}client-cert-auth"] = True
    server = {
        "advertise-address": CONTROL,
        "secure-port": API_PORT,
        "service-cluster-ip-range": SERVICES,
        "tls-cert-file": "server.crt",
        "tls-private-key-file": "server.key",
        "anonymous-auth": False,
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": True,
        "client-ca-file": "ca.crt",
        "etcd-servers": ETCD,
        "etcd-cafile": "etcd-ca.crt",
        "etcd-certfile": "etcd.crt",
        "etcd-keyfile": "etcd.key",
        "kubelet-certificate-authority": "ca.crt",
        "kubelet-client-certificate": "admin.crt",
        "kubelet-client-key": "admin.key",
        "kubelet-preferred-address-types": "InternalIP",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        # For the exporter's external metrics.
        "enable-aggregator-routing": True,
        "proxy-client-cert-file": "proxy.crt",
        "proxy-client-key-file": "proxy.key",
        "requestheader-client-ca-file": "proxy-ca.crt",
        "requestheader-allowed-names": "front-proxy-client",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
    }
    alone: dict[str, object] = {**features, "leader-elect": False, "secure-port": 0}
    manager: dict[str, object] = {
        "kubeconfig": "kube-controller-manager.conf",
        "root-ca-file": "ca.crt",
        "service-account-private-key-file": "accounts.key",
        "use-service-account-credentials": True,
        "flex-volume-plugin-dir": "../volumes",
        # A busy host must not make an emulated node look dead.
        "node-monitor-grace-period": "5m",
    }
    return [
        command("etcd", etcd),
        command("kube-apiserver", server | features),
        command("kube-controller-manager", manager | alone),
        command("kube-scheduler", {"kubeconfig": "kube-scheduler.conf"} | alone),
    ]
