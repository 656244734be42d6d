# SPDX-License-Identifier: MIT
"""The cluster's keys, certificates and kubeconfigs."""

import base64
import json
import subprocess
from pathlib import Path

from layout import ALL_NODES, API_PORT, API_SERVICE, CONTROL

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]


def openssl(folder: Path, *arguments: str) -> None:
    subprocess.run(["openssl", *arguments], cwd=folder, check=True, capture_output=True)


def certify(folder: Path, name: str, subject: str, *options: str) -> None:
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    openssl(folder, "req", "-x509", *NEW_KEY, "-days", "3650", "-subj", subject, *files, *options)


def issue(folder: Path, authority: str, name: str, subject: str, *hosts: str) -> None:
    extensions = ["basicConstraints=CA:FALSE", "extendedKeyUsage=clientAuth,serverAuth"]
    if hosts:
        extensions.append(f"subjectAltName={','.join(hosts)}")
    options = [word for extension in extensions for word in ("-addext", extension)]
    signer = ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
    certify(folder, name, subject, *signer, *options)


def write_kubeconfig(path: Path, folder: Path, user: str, server: str) -> None:
    def data(name: str) -> str:
        return base64.b64encode((folder / name).read_bytes()).decode()

    cluster = {"server": f"https://{server}", "certificate-authority-data": data("ca.crt")}
    keys = {"client-certificate-data": data(f"{user}.crt"), "client-key-data": data(f"{user}.key")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "qnpu", "cluster": cluster}],
        "users": [{"name": user, "user": keys}],
        "contexts": [{"name": "qnpu", "context": {"cluster": "qnpu", "user": user}}],
        "current-context": "qnpu",
    }
    path.write_text(json.dumps(config, indent=2) + "\n")


def create(folder: Path) -> None:
    """etcd's clients and the proxy that authenticates users each have their own CA."""
    folder.mkdir()
    for authority in "ca", "etcd-ca", "proxy-ca":
        certify(folder, authority, f"/CN=qnpu-{authority}")
    openssl(folder, "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.key")
    issue(folder, "etcd-ca", "etcd", "/CN=etcd", "IP:127.0.0.1")
    issue(folder, "proxy-ca", "proxy", "/CN=front-proxy-client")
    addresses = (f"IP:{address}" for address in ("127.0.0.1", CONTROL, API_SERVICE))
    issue(folder, "ca", "server", "/CN=kube-apiserver", "DNS:kubernetes.default.svc", *addresses)
    issue(folder, "ca", "admin", "/O=system:masters/CN=admin")

    users = ["kube-controller-manager", "kube-scheduler", "kube-proxy"]
    for user in users:
        issue(folder, "ca", user, f"/CN=system:{user}")
    for node in ALL_NODES:
        subject = f"/O=system:nodes/CN=system:node:{node.name}"
        issue(folder, "ca", node.name, subject, f"IP:{node.address}")
    for user in *users, *(node.name for node in ALL_NODES):
        write_kubeconfig(folder / f"{user}.conf", folder, user, f"{CONTROL}:{API_PORT}")
