# SPDX-License-Identifier: MIT
"""accel-bench serve, against a mock server with scripted behaviour."""

import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from support import BIN

BENCH = BIN / "accel-bench"
MODEL = 'a <b> & "c"\x1b[2J'
FIRST_MS, EACH_MS = 40, 10


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status):
        self.send_response(status)
        self.end_headers()

    def do_GET(self):
        self.begin(200 if self.path == "/v1/models" else 404)
        self.wfile.write(json.dumps({"data": [{"id": MODEL}]}).encode())

    def send(self, text):
        for piece in self.server.rewrite(text):
            self.wfile.write(piece.encode())

    def do_POST(self):
        server, chat = self.server, "chat" in self.path
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.seen.append((self.path, self.headers["Authorization"], body))
            server.open += 1
            server.most = max(server.most, server.open)
            status, ending = server.failures.get(len(server.seen), (200, None))
        self.begin(status)
        if status == 200:
            self.send(event(choices=[{"delta": {"role": "assistant"}}]))
            time.sleep((FIRST_MS - EACH_MS) / 1000)
            for _ in range(body["max_tokens"]):
                time.sleep(EACH_MS / 1000)
                self.send(event(choices=[{"delta": {"content": "é"}} if chat else {"text": "é"}]))
        with server.lock:
            server.open -= 1
        usage = {"completion_tokens": body["max_tokens"], "prompt_tokens": 7}
        self.send(event(choices=[], usage=usage) + "data: [DONE]\n\n" if ending is None else ending)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url = f"http://127.0.0.1:{mock.server_port}"
        mock.lock, mock.seen, mock.open, mock.most = threading.Lock(), [], 0, 0
        mock.failures, mock.rewrite = {}, lambda text: [text]
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


def serve(url, words, status=0, **env):
    done = subprocess.run(
        [BENCH, "serve", "--url", url, "--output", "4", *words.split()],
        env=os.environ | {"no_proxy": "127.0.0.1", "OPENAI_API_KEY": ""} | env,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == status, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return done


def levels(url, words, **options):
    return json.loads(serve(url, f"{words} --json", **options).stdout)["levels"]


def test_offline_keeps_to_each_concurrency_and_counts_every_token(server):
    one, three = levels(server.url, "--concurrency 1,3 --requests 6 --input 5-9")
    assert server.most == 3
    for level in one, three:
        counted = [level[key] for key in ("completed", "failed", "input_tokens", "output_tokens")]
        assert counted == [6, 0, 42, 24]
        assert level["tokens_per_s"] == pytest.approx(24 / level["seconds"], rel=1e-4)
        assert FIRST_MS <= level["first_token_ms"]["median"] <= level["first_token_ms"]["p99"]
        assert 0 < level["token_ms"]["median"] <= level["token_ms"]["p99"]
    assert one["seconds"] >= 6 * (FIRST_MS + 3 * EACH_MS) / 1000
    prompts = [body["prompt"] for _, _, body in server.seen]
    assert len(set(prompts)) == 13 and all(5 <= len(text.split()) <= 9 for text in prompts)


def test_with_poisson_arrivals_queueing_time_counts(server):
    (level,) = levels(server.url, "--scenario poisson --rate 10000 --concurrency 1 --requests 6")
    assert level["first_token_ms"]["p99"] >= 5 * (FIRST_MS + 3 * EACH_MS)


def test_poisson_arrivals_are_spread_out(server):
    (level,) = levels(server.url, "--scenario poisson --rate 40 --concurrency 64 --requests 41")
    assert level["seconds"] > 0.6


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/", "/v1/completions"),
        ("/v1", "/v1/completions"),
        ("/v1/completions", "/v1/completions"),
        ("/v1/chat/completions/", "/v1/chat/completions"),
    ],
)
def test_each_form_of_the_url_finds_its_endpoint(server, given, path):
    words = "--concurrency 1 --requests 1 --ignore-eos"
    assert levels(server.url + given, words, OPENAI_API_KEY="k")[0]["output_tokens"] == 4
    seen, key, body = server.seen[-1]
    assert (seen, key, body["model"], body["ignore_eos"]) == (path, "Bearer k", MODEL, True)
    assert ("messages" in body) == ("chat" in path)


@pytest.mark.parametrize(
    "rewrite",
    [
        list,
        lambda text: [text.replace("\n", "\r\n")],
        lambda text: [text.replace("\n", "\r")],
        lambda text: [": ping\n\nevent: message\n", text.replace("data: ", "data:")],
        lambda text: [text.replace('{"choices"', '{\ndata: "choices"')],
        lambda text: [text.replace("completion_tokens", "other")],
    ],
)
def test_any_spelling_of_an_event_stream_is_parsed(server, rewrite):
    server.rewrite = rewrite
    assert levels(server.url, "--concurrency 1 --requests 1")[0]["output_tokens"] == 4


@pytest.mark.parametrize(
    ("status", "ending", "message"),
    [
        (503, '{"error": {"message": "busy \\u001b"}}', "HTTP status 503: busy"),
        (200, event(error={"message": "device lost"}), "the server says: device lost"),
        (200, "", "no stream of events that ends"),
        (200, "data: {\n\n", "not JSON"),
    ],
)
def test_a_failed_request_is_counted_and_fails_the_run(server, status, ending, message):
    server.failures = {3: (status, ending)}
    done = serve(server.url, "--concurrency 1 --requests 3 --json", status=1)
    (level,) = json.loads(done.stdout)["levels"]
    assert (level["completed"], level["failed"], level["output_tokens"]) == (2, 1, 8)
    assert message in done.stderr


def test_the_table_and_the_plot_keep_a_name_as_text(server, tmp_path):
    table = serve(server.url, f"--concurrency 1,2 --requests 2 --plot {tmp_path}/a.svg").stdout
    assert [line.split()[:2] for line in table.splitlines()[-2:]] == [["1", "0"], ["2", "0"]]
    text = "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert 'a <b> & "c"' in text and "Time to first token" in text


def test_a_server_that_is_not_there_is_named(server):
    assert "HTTP status 404" in serve(f"{server.url}/v2", "", status=1).stderr
    assert 'Protocol "file"' in serve("file:///v1", "--model m", status=1).stderr


@pytest.mark.parametrize(
    "words",
    ["--concurrency 2,1", "--concurrency 1,", "--input 9-5", "--rate nan", "--rounds 2"],
)
def test_a_wrong_option_is_misuse(server, words):
    assert words.split()[0] in serve(server.url, words, status=2).stderr
