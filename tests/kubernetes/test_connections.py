# SPDX-License-Identifier: MIT
"""The device plugin's socket with many clients, in bare HTTP/2."""

import contextlib
import socket
import subprocess

import pytest
from support import BIN, environment_with, no_accel_variables, wait_until

TIMEOUT = 120
DATA, HEADERS, SETTINGS, PING = 0, 1, 4, 6
END_STREAM, END_HEADERS = 1, 4


class Client(socket.socket):
    def __init__(self, path):
        super().__init__(socket.AF_UNIX)
        self.settimeout(TIMEOUT)
        wait_until(lambda: self.connect_ex(str(path)) == 0)

    def put(self, kind, flags, stream, payload):
        head = len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4)
        self.sendall(head + payload)

    def take(self, size):
        data = b""
        while len(data) < size:
            more = self.recv(size - len(data))
            assert more, "the plugin closed the connection"
            data += more
        return data

    def expect(self, kind):
        while True:
            head = self.take(9)
            payload = self.take(int.from_bytes(head[:3]))
            if head[3] == kind:
                return payload

    def call(self, method):
        """Sends an empty request, and waits for the first message of the answer."""
        self.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.put(SETTINGS, 0, 0, b"")
        fields = {
            b":method": b"POST",
            b":scheme": b"http",
            b":authority": b"localhost",
            b":path": b"/v1beta1.DevicePlugin/" + method,
            b"content-type": b"application/grpc",
        }
        block = b"".join(b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in fields.items())
        self.put(HEADERS, END_HEADERS, 1, block)
        self.put(DATA, END_STREAM, 1, bytes(5))
        return self.expect(DATA)


@pytest.mark.parametrize("method", [None, b"GetDevicePluginOptions", b"ListAndWatch"])
def test_idle_clients_neither_keep_a_caller_out_nor_end_the_kubelets_watch(tmp_path, method):
    command = [BIN / "accel-device-plugin", "--folder", tmp_path]
    with (
        subprocess.Popen(command, env=environment_with(no_accel_variables())) as plugin,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(plugin.terminate)

        def connect():
            return stack.enter_context(Client(tmp_path / "qnpu.sock"))

        kubelet = connect()
        kubelet.call(b"ListAndWatch")
        for _ in range(100):
            idle = connect()
            if method:
                idle.call(method)
        assert connect().call(b"GetDevicePluginOptions")
        kubelet.put(PING, 0, 0, b"still on")
        assert kubelet.expect(PING) == b"still on"
