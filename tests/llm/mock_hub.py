# SPDX-License-Identifier: MIT
"""A model hub on loopback, with its large files on a second origin."""

import hashlib
import http.server
import sys
import threading
import urllib.parse
from dataclasses import dataclass

NAME = "maker/small"
HANG_UP = "hang up"


@dataclass
class Request:
    origin: str
    method: str
    file: str
    authorization: str
    offset: int


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server.hub, urllib.parse.unquote(self.path)
        offset = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
        name, _, rest = path[1:].partition("/resolve/")
        revision, _, file = rest.partition("/")
        origin = "storage" if self.server is hub.storage else "hub"
        request = Request(origin, self.command, file, self.headers["Authorization"], offset)
        hub.requests.append(request)
        commit = {"X-Repo-Commit": hub.commit}
        refusal = hub.refusal or hub.fault(request)
        if refusal == HANG_UP:
            return
        if refusal:
            self.answer(*refusal)
        elif name == "old-name":
            self.answer(307, {"Location": f"/{NAME}/resolve/{rest}"})
        elif name != NAME:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif revision not in ("main", hub.commit):
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif file not in hub.files:
            self.answer(404, {"X-Error-Code": "EntryNotFound", **commit})
        elif origin == "storage":
            self.send_large(hub, hub.files[file], offset)
        elif file.endswith(".safetensors"):
            linked = {"X-Linked-Etag": f'"{hub.etag(file)}"', "X-Linked-Size": len(hub.files[file])}
            self.answer(302, {"Location": url_of(hub.storage) + self.path, **linked, **commit})
        else:
            self.answer(200, {"ETag": f'W/"{hub.etag(file)}"', **commit}, hub.files[file])

    do_HEAD = do_GET

    def send_large(self, hub, contents, offset):
        hub.sending.set()
        hub.may_send.wait()
        offset = offset if hub.ranges else 0
        rest = contents[offset:]
        sent = hub.tamper(rest, offset)
        self.answer(206 if offset else 200, {"Content-Length": max(len(rest), len(sent))}, sent)


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.tls = None
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address

    def handle_error(self, request, client_address):
        """Tests kill clients and let them time out, so a broken pipe is expected."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    def __init__(self, folder):
        self.publish(folder)
        self.requests = []
        self.refusal = None  # the status and headers of every answer
        self.fault = lambda request: None  # the same for one request, or HANG_UP
        self.ranges = True
        self.tamper = lambda rest, offset: rest
        self.sending, self.may_send = threading.Event(), threading.Event()
        self.may_send.set()
        self.front, self.storage = Server(self), Server(self)
        self.url = url_of(self.front)

    def publish(self, folder):
        self.files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
        self.commit = hashlib.sha1(b"".join(self.files.values())).hexdigest()

    def etag(self, file):
        contents = self.files[file]
        if file.endswith(".safetensors"):
            return hashlib.sha256(contents).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()

    def weight_offsets(self):
        """Where each download from storage began."""
        return [request.offset for request in self.requests if request.origin == "storage"]

    def close(self):
        self.may_send.set()
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()
