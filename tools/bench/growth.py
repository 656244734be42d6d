# SPDX-License-Identifier: MIT
"""Print how time and memory grow with ten times the job. `make bench-growth` runs this."""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = Path(__file__).parents[2] / "scripts/silicon/models/smollm2-135m.json"
TIMED = 'start=$(date +%s.%N); ({}) >output || exit; echo "$start $(date +%s.%N)"'


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float
    output: str


@dataclass(frozen=True)
class Case:
    usual: int
    # `command` builds the shell command for a size. `work` says how much work that command did,
    # given the size and the command's output.
    command: Callable[[Path, int], str]
    work: Callable[[int, str], float] = lambda size, output: size


def run(vm: list[str], folder: Path, command: str) -> Cost:
    """Runs the command in a new VM, so that QEMU's peak memory measures it alone."""
    argv = [*vm, "--set", "threads=1", "--", "sh", "-c", TIMED.format(command)]
    with subprocess.Popen(
        argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        times = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"growth.py: {command[:60]} failed in the VM")
    start, end = map(float, times.split())
    return Cost(end - start, usage.ru_maxrss / 1024, (folder / "output").read_text())


def write_model(folder: Path, layers: int) -> Path:
    """SmolLM2's shape with all weights zero, in a sparse file."""
    config = json.loads(CONFIG.read_text()) | {"num_hidden_layers": layers}
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": [width],
        "post_attention_layernorm": [width],
        "mlp.down_proj": [width, inner],
        **{f"mlp.{name}_proj": [inner, width] for name in ("gate", "up")},
        **{f"self_attn.{name}_proj": [width, width] for name in "qo"},
        **{f"self_attn.{name}_proj": [keys, width] for name in "kv"},
    }
    shapes = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    shapes |= {f"layers.{i}.{name}": layer[name] for i in range(layers) for name in layer}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        entry = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
        header[f"model.{name}.weight"] = entry
    text = json.dumps(header).encode()

    model = Path(tempfile.mkdtemp(dir=folder))
    with (model / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
    (model / "config.json").write_text(json.dumps(config))
    source = subprocess.check_output(["accel-llm", "fetch", "--if-missing", MODEL], text=True)
    (model / "tokenizer.json").write_bytes((Path(source.strip()) / "tokenizer.json").read_bytes())
    return model


def generate(model: Path, prompt_tokens: int) -> str:
    options = f"--prompt-ids {','.join(['9'] * prompt_tokens)} --tokens 8 --ignore-eos --json"
    return f"accel-llm generate --model {shlex.quote(str(model))} {options}"


def processes(_: Path, count: int) -> str:
    return f"seq {count} | xargs -P {count} -I . accel-smi health"


CASES = {
    "layers": Case(
        30,
        lambda folder, layers: generate(write_model(folder, layers), 8),
        lambda _, output: json.loads(output)["weight_bytes"],
    ),
    "context": Case(
        800,
        lambda folder, tokens: generate(write_model(folder, 6), tokens),
        lambda _, output: json.loads(output)["counters"]["mme_ops"],
    ),
    "buffers": Case(10_000, lambda _, count: f"accel-bench latency --rounds 10 --buffers {count}"),
    "processes": Case(16, processes),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="the build folder")
    parser.add_argument("--vm-flags", default="", help="more options for accel-vm")
    parser.add_argument("--only", choices=CASES, action="append")
    args = parser.parse_args()
    os.environ["PATH"] = f"{args.build.resolve()}/bin:{os.environ['PATH']}"
    os.environ.update(ACCEL_BACKEND="drm", ACCEL_CACHE_SIZE="0")
    vm = ["accel-vm", *shlex.split(args.vm_flags)]

    print("Memory is QEMU's peak beyond that of an idle VM.")
    print(f"{'':<28} {'work':>6} {'seconds':>23} {'MiB':>21}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        idle = run(vm, folder, "true").mib
        for what in args.only or CASES:
            case = CASES[what]
            sizes = case.usual, 10 * case.usual
            a, b = (run(vm, folder, case.command(folder, size)) for size in sizes)
            work = case.work(sizes[1], b.output) / case.work(sizes[0], a.output)
            small, large = max(a.mib - idle, 1), b.mib - idle
            print(
                f"{f'{sizes[0]} to {sizes[1]} {what}':<28} {work:5.1f}x"
                f" {a.seconds:6.1f} to {b.seconds:6.1f} {b.seconds / a.seconds:5.1f}x"
                f" {small:5.0f} to {large:5.0f} {large / small:5.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
