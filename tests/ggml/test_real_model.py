# SPDX-License-Identifier: MIT
"""SmolLM2-135M: its perplexity, and `make serve` in the VM."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from llama_command import CPU, VM, Server, counts, environment, perplexity, real_model, run
from support import BUILD, ROOT, free_port, python_with

NAME = "ggml-test"
CLIENT = """
import json, sys, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
question = {"role": "user", "content": "What is the capital of France?"}
stream = client.chat.completions.create(
    model="any", messages=[question], max_tokens=12, temperature=0, stream=True)
print(json.dumps([text for part in stream if (text := part.choices[0].delta.content)]))
"""


@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_K_M"])
def test_perplexity_is_within_half_a_percent_of_the_cpus(kind):
    text = ["-c", 512, "-b", 512, "--chunks", 2]
    expected, _ = perplexity(real_model(kind), *text, **CPU)
    found, log = perplexity(real_model(kind), *text)
    print(kind, found, expected)
    assert found == pytest.approx(expected, rel=0.005)
    assert counts(log)["mme_ops"] > 512 * 2 * 100e6


def make_serve():
    port = free_port()
    options = f"VM_ARGS=--name {NAME}-{port}"
    command = ["make", "-C", ROOT, f"BUILD={BUILD}", "serve", f"PORT={port}", options]
    server = Server(command, port, **VM)
    server.vm = f"{NAME}-{port}"
    return server


def stream_with_openai(server):
    python = python_with("openai")
    command = [python, "-I", "-c", CLIENT, f"{server.url}/v1"]
    return json.loads(subprocess.check_output(command, env=environment()))


def test_make_serve_streams_batches_and_survives_faults():
    real_model()
    texts = [f"{number} things to know about" + " very" * number for number in range(2, 10)]
    with make_serve() as server, ThreadPoolExecutor(8) as pool:
        server.wait_until(lambda: "curl http" in server.log)
        assert re.search(rf"curl {server.url}/v1/chat/completions -d '.*'", server.log)
        pieces = stream_with_openai(server)
        assert len(pieces) > 3 and "Paris" in "".join(pieces)

        alone = [server.complete(text, 12) for text in texts]
        assert list(pool.map(lambda text: server.complete(text, 12), texts)) == alone

        run("accel-vm", "inject", "--vm", server.vm, "hang,job=5")
        assert server.complete(texts[0], 12)["code"] == 500
        assert server.complete(texts[0], 12) == alone[0]

        run("accel-vm", "unplug", "--vm", server.vm)
        # The server exits instead if it first reads a tensor, as that cannot return an error.
        with suppress(ConnectionError):
            assert server.complete(texts[0], 12)["code"] == 500
        server.wait_until(lambda: re.search(r"QNPU0: cannot (read|write|start)", server.log))
    with make_serve() as server:
        assert server.complete(texts[0], 12) == alone[0]
