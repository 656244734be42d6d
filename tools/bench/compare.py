# SPDX-License-Identifier: MIT
"""Print each of the device's results beside its host baseline. `make bench` runs this."""

import argparse
import csv
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

UNITS = {"gops": "Gop/s", "gb_per_s": "GB/s", "time_us": "us"}
BATCH = 16
MODEL = "openai-community/gpt2"
CLOCK_TOLERANCE = 0.01
CONV_PEER = "oneDNN, its own layouts"
DTYPES = ("bf16", "int8", "f32")

Result = dict[str, Any]


class BenchError(Exception):
    """A measurement could not be made."""


class NoPeerError(BenchError):
    """oneDNN has no kernel for this type on this host."""


@dataclass(frozen=True)
class Spread:
    """A median, with the range of the rounds behind it."""

    value: float
    min: float
    max: float
    unit: str

    @classmethod
    def of(cls, result: Result) -> "Spread":
        key = next(key for key in UNITS if key in result)
        return cls(result[key], result["min"], result["max"], UNITS[key])

    @classmethod
    def time(cls, result: Result) -> "Spread":
        """The time of one run, from a result that is a rate."""
        rate, us = cls.of(result), result["seconds"] * 1e6
        return cls(us, us * rate.value / rate.max, us * rate.value / rate.min, "us")

    @classmethod
    def total(cls, parts: Sequence["Spread"], counts: Sequence[int]) -> "Spread":
        pairs = list(zip(parts, counts, strict=True))
        return cls(
            sum(part.value * count for part, count in pairs),
            sum(part.min * count for part, count in pairs),
            sum(part.max * count for part, count in pairs),
            parts[0].unit,
        )

    @classmethod
    def merged(cls, parts: Sequence["Spread"]) -> "Spread":
        return cls(
            statistics.median(part.value for part in parts),
            min(part.min for part in parts),
            max(part.max for part in parts),
            parts[0].unit,
        )

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.min:.1f}-{self.max:.1f})"


@dataclass(frozen=True)
class Row:
    work: str
    ours: Spread
    peer_name: str
    peer: Spread | None

    @property
    def ratio(self) -> float | None:
        """Above 1 if ours is faster, whether the values are times or rates."""
        if self.peer is None:
            return None
        ratio = self.ours.value / self.peer.value
        return 1 / ratio if self.ours.unit == "us" else ratio


def run_on_host(argv: Sequence[str], **env: str) -> str:
    done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True, check=False)
    if done.returncode:
        kind = NoPeerError if "oneDNN: unimplemented" in done.stderr else BenchError
        raise kind(f"{shlex.join(argv)} failed: {done.stderr.strip()}")
    return done.stdout


@dataclass(frozen=True)
class Reading:
    """The guest's clock, and the host's just before and after, in seconds."""

    before: float
    guest: float
    after: float


def check_clock(first: Reading, last: Reading) -> None:
    """Our results come from the guest's clock, which a busy host can miscalibrate."""
    guest = last.guest - first.guest
    least, most = last.before - first.after, last.after - first.before
    if not least * (1 - CLOCK_TOLERANCE) <= guest <= most * (1 + CLOCK_TOLERANCE):
        raise BenchError(
            f"the guest counted {guest:.2f} s where the host counted {least:.2f} to {most:.2f} s,"
            " so its figures are wrong; run again on an idle machine"
        )


class Guest:
    """A shell in one VM, so that its commands can take turns with the host's."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.process = subprocess.Popen(
            [*argv, "--", "sh"],
            env=os.environ | {"ACCEL_BACKEND": "drm"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, argv: Sequence[str]) -> Any:
        """Run a command that prints one line of JSON."""
        assert self.process.stdin and self.process.stdout
        try:
            print(shlex.join(argv), "</dev/null || exit", file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError) as error:
            raise BenchError(f"{shlex.join(argv)} failed in the VM") from error

    def read_clock(self) -> Reading:
        before = time.monotonic()
        guest = self.run(["date", "+%s.%N"])
        return Reading(before, guest, time.monotonic())

    def close(self) -> None:
        self.process.communicate()


Source = Callable[[], Spread]
Reader = Callable[[Result], Spread]


class Bench:
    """The programs to measure with. Each method returns a deferred measurement."""

    def __init__(self, args: argparse.Namespace, stack: ExitStack) -> None:
        self.build = Path(args.build).resolve()
        self.vm_flags = shlex.split(args.vm_flags)
        self.passes: int = args.passes
        self.stack = stack
        self.guest = cache(self.boot)
        self.first_readings: list[tuple[Guest, Reading]] = []

    def command(self, name: str) -> str:
        return str(self.build / "bin" / name)

    def boot(self, simd: str, devices: int = 1) -> Guest:
        settings = ["--set", "threads=1", *(["--set", f"simd={simd}"] if simd else [])]
        settings += ["--devices", str(devices)] if devices > 1 else []
        guest = Guest([self.command("accel-vm"), *self.vm_flags, *settings])
        self.stack.callback(guest.close)
        guest.read_clock()  # The first reading waits for the boot, so it is imprecise.
        self.first_readings.append((guest, guest.read_clock()))
        return guest

    def device(self, words: str, simd: str = "", read: Reader = Spread.of) -> Source:
        argv = [self.command("accel-bench"), *words.split(), "--json"]
        return lambda: read(self.guest(simd).run(argv))

    def fact(self, words: str, key: str) -> Source:
        """An extra field of the device's result, which is a time in nanoseconds."""
        argv = [self.command("accel-bench"), *words.split(), "--json"]

        def measure() -> Spread:
            us = self.guest("").run(argv)[key] / 1000
            return Spread(us, us, us, "us")

        return measure

    def sim(self, words: str, threads: int) -> Source:
        argv = [self.command("accel-bench"), *words.split(), "--json"]
        env = {"ACCEL_BACKEND": "sim", "ACCEL_SIM": f"threads={threads}"}
        return lambda: Spread.of(json.loads(run_on_host(argv, **env)))

    def host(self, words: str, read: Reader = Spread.of, /, **settings: str) -> Source:
        argv = [str(self.build / "bench" / "bench-peer"), *words.split(), "--json"]
        env = {"OMP_NUM_THREADS": "1"} | settings
        return lambda: read(json.loads(run_on_host(argv, **env)))

    def llama(self, options: Sequence[str]) -> tuple[Source, Source]:
        """llama-bench on the device, and on the host's CPU."""
        argv = [self.command("llama-bench"), *options]
        quiet = ["sh", "-c", f"{shlex.join(argv)} 2>/dev/null"]

        def rate(result: Result, on_device: bool) -> Spread:
            if ("QNPU" in result["backends"]) != on_device:
                raise BenchError(f"llama-bench ran on {result['backends']}")
            rates = result["samples_ts"]
            return Spread(statistics.median(rates), min(rates), max(rates), "tok/s")

        return (
            lambda: rate(self.guest("").run(quiet), True),
            lambda: rate(json.loads(run_on_host(argv, ACCEL_BACKEND="")), False),
        )

    def row(self, work: str, ours: Source, peer_name: str, peer: Source) -> Row:
        """The two sides take turns, so that a change in the host's load hits both."""
        mine, theirs = [], []
        for _ in range(self.passes):
            mine.append(ours())
            try:
                theirs.append(peer())
            except NoPeerError:
                return Row(work, mine[0], f"{peer_name}: no kernel here", None)
        return Row(work, Spread.merged(mine), peer_name, Spread.merged(theirs))


def big_gemm(dtype: str) -> str:
    return f"gemm --dtype {dtype} --shape 2048x2048x2048 --rounds 3"


def gemm_rows(bench: Bench) -> Iterator[Row]:
    for dtype in DTYPES:
        words = big_gemm(dtype)
        yield bench.row(f"GEMM 2048^3 {dtype}", bench.device(words), "oneDNN", bench.host(words))
    bf16 = bench.device(big_gemm("bf16"))
    yield bench.row("GEMM 2048^3 fp8", bench.device(big_gemm("fp8")), "our bf16", bf16)


def shape_rows(bench: Bench) -> Iterator[Row]:
    with Path(__file__).with_name("shapes.csv").open(encoding="utf-8-sig", newline="") as file:
        shapes = list(csv.DictReader(file))
    for shape in shapes:
        words = "gemm --dtype {dtype} --shape {shape} --layout {layout} --rounds 5"
        words = words.format_map(shape)
        work = "{shape} {dtype} {layout}".format_map(shape)
        yield bench.row(work, bench.device(words), "oneDNN", bench.host(words))


def conv_rows(bench: Bench) -> Iterator[Row]:
    """Report times rather than rates, so that they add up to the network's total."""
    with Path(__file__).with_name("resnet50.csv").open(encoding="utf-8-sig", newline="") as file:
        layers = list(csv.DictReader(file))
    counts = [int(layer["count"]) for layer in layers]
    for dtype in "f32", "bf16":
        rows = []
        for layer in layers:
            words = f"conv --dtype {dtype} --layer {layer['layer']} --rounds 3"
            ours, peer = bench.device(words, read=Spread.time), bench.host(words, Spread.time)
            rows.append(bench.row(f"{layer['layer']} {dtype}", ours, CONV_PEER, peer))
            yield rows[-1]
        peers = [row.peer for row in rows if row.peer]
        total = Spread.total(peers, counts) if len(peers) == len(rows) else None
        mine = Spread.total([row.ours for row in rows], counts)
        yield Row(f"ResNet-50 total {dtype}", mine, CONV_PEER, total)


def generate(bench: Bench, batch: int) -> Any:
    """Continue `batch` prompts at once."""
    options = f"--model {MODEL} --prompts - --tokens 48 --ignore-eos --dtype=f32 --json"
    command = shlex.join([bench.command("accel-llm"), "generate", *options.split()])
    return bench.guest("").run(["sh", "-c", f"seq -f 'Chapter %g was about' {batch} | {command}"])


def model_decode(bench: Bench) -> Spread:
    result = generate(bench, 1)
    rate = result["decode_tok_s"] * result["weight_bytes"] / 1e9
    return Spread(rate, rate, rate, "GB/s")


def model_tokens(bench: Bench, batch: int) -> Spread:
    rate = generate(bench, batch)["decode_tok_s"]
    return Spread(rate, rate, rate, "tok/s")


def decode_rows(bench: Bench) -> Iterator[Row]:
    read = bench.host("read --rounds 5")
    for dtype, layout in ("bf16", "nk"), ("f32", "kn"):
        ours = bench.device(f"decode --dtype {dtype} --layout {layout} --rounds 5")
        yield bench.row(f"decode {dtype} {layout}", ours, "memory read", read)


def model_rows(bench: Bench) -> Iterator[Row]:
    run_on_host([bench.command("accel-llm"), "fetch", "--if-missing", MODEL])
    read = bench.host("read --rounds 5")
    yield bench.row("GPT-2 f32 decode", partial(model_decode, bench), "memory read", read)
    many, one = (partial(model_tokens, bench, batch) for batch in (BATCH, 1))
    yield bench.row(f"GPT-2 f32, batch of {BATCH}", many, "a batch of 1", one)


def llama_rows(bench: Bench) -> Iterator[Row]:
    gguf = str(Path(__file__).parents[2] / "scripts/setup/gguf")
    for kind in "F16", "Q8_0", "Q4_K_M":
        # Not captured: the first run downloads and converts, and says so.
        command = [gguf, str(bench.build / "bin"), "", kind]
        model = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        if not model:
            raise BenchError(f"there is no {kind} model")
        for work, sizes in ("prefill", "-p 128 -n 0"), ("decode", "-p 0 -n 32"):
            options = ["-m", model.strip(), *f"{sizes} -t 1 -r 3 -o jsonl".split()]
            ours, peer = bench.llama(options)
            yield bench.row(f"llama.cpp {kind} {work}", ours, "its CPU backend", peer)


def torch_rows(bench: Bench) -> Iterator[Row]:
    """On the sim backend. Both sides run in one process, in turns."""
    argv = [bench.command("accel-python"), str(Path(__file__).with_name("torch_models.py"))]
    for model in "BERT", "ResNet-50":
        for dtype in "bf16", "f32":
            env = {"ACCEL_BACKEND": "sim", "ACCEL_SIM": "threads=1", "ACCEL_STRICT": "1"}
            for work, sides in json.loads(run_on_host([*argv, model, dtype], **env)).items():
                ours, peer = (Spread(statistics.median(s), min(s), max(s), "us") for s in sides)
                yield Row(f"{model} {dtype} {work}", ours, "PyTorch, eager", peer)


def copy_rows(bench: Bench) -> Iterator[Row]:
    words = "copy --rounds 5"
    yield bench.row("copy in HBM", bench.device(words), "memcpy", bench.host(words))


def link_rows(bench: Bench) -> Iterator[Row]:
    """The bytes that all ranks send, since one host moves them all."""
    argv = [bench.command("accel-bench"), "collective", "--size", "64M", "--json"]

    def all_reduce(ranks: int) -> Spread:
        rate = ranks * bench.guest("", ranks).run(argv)["rows"][0]["out_of_place"]["busbw"]
        return Spread(rate, rate, rate, "GB/s")

    for ranks in 2, 4, 8:
        ours, peer = partial(all_reduce, ranks), bench.host("copy --size 64M --rounds 5")
        yield bench.row(f"all-reduce, {ranks} ranks", ours, "memcpy", peer)


def latency_rows(bench: Bench) -> Iterator[Row]:
    for stream in "kernel", "user", "poll":
        ours = bench.device(f"latency --stream {stream} --rounds 500")
        yield bench.row(f"empty job, {stream}", ours, "thread wake-up", bench.host("wake"))
    words = "latency --rounds 500"
    interrupt = bench.fact(words, "interrupt_ns")
    yield bench.row("empty job, ioctl", bench.device(words), "bare interrupt", interrupt)
    many, few = (bench.fact(f"{words} --buffers {n}", "submit_ns") for n in (10000, 10))
    yield bench.row("submit, 10,000 buffers", many, "10 buffers", few)
    beside = bench.device("latency --rounds 100 --long-job")
    yield bench.row("beside a long job", beside, "alone", bench.device(words))


def thread_rows(bench: Bench) -> Iterator[Row]:
    """In f32, which oneDNN has on every host."""
    words = big_gemm("f32")
    yield bench.row("sim, 2 threads, f32", bench.sim(words, 2), "1 thread", bench.sim(words, 1))
    two = bench.host(words, OMP_NUM_THREADS="2")
    yield bench.row("oneDNN, 2 threads, f32", two, "1 thread", bench.host(words))


def avx2_rows(bench: Bench) -> Iterator[Row]:
    for dtype in "int8", "f32":
        ours = bench.device(big_gemm(dtype), simd="avx2")
        peer = bench.host(big_gemm(dtype), ONEDNN_MAX_CPU_ISA="AVX2")
        yield bench.row(f"AVX2 GEMM 2048^3 {dtype}", ours, "oneDNN, AVX2", peer)


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "gemm": gemm_rows,
    "shapes": shape_rows,
    "conv": conv_rows,
    "decode": decode_rows,
    "model": model_rows,
    "llama": llama_rows,
    "torch": torch_rows,
    "copy": copy_rows,
    "links": link_rows,
    "latency": latency_rows,
    "threads": thread_rows,
    "avx2": avx2_rows,
}


def print_line(work: str, unit: str, ours: str, peer: str, ratio: str, peer_name: str) -> None:
    print(f"{work:<24} {unit:<5} {ours:>21} {peer:>21} {ratio:>5}  {peer_name}", flush=True)


def print_row(row: Row) -> None:
    ratio = "-" if row.ratio is None else f"{row.ratio:.2f}"
    print_line(row.work, row.ours.unit, str(row.ours), str(row.peer or "-"), ratio, row.peer_name)


def summary(rows: Sequence[Row]) -> str:
    ratios = [row.ratio for row in rows if row.ratio is not None]
    mean = statistics.geometric_mean(ratios)
    return f"{len(ratios)} shapes: geometric mean {mean:.2f}, least {min(ratios):.2f}"


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="example: make bench BENCH_ARGS='--only gemm,decode'"
    )
    parser.add_argument("--build", default="build", help="the build folder")
    parser.add_argument("--vm-flags", default="", help="more options for accel-vm")
    parser.add_argument("--only", default=",".join(GROUPS), help="some of: %(default)s")
    parser.add_argument("--passes", type=int, default=2, help="turns that each side takes")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row")
    args = parser.parse_args()
    for group in args.only.split(","):
        if group not in GROUPS:
            parser.error(f"--only '{group}' is not one of: {', '.join(GROUPS)}")
    if args.passes < 1:
        parser.error(f"--passes {args.passes} is not at least 1")
    return args


def compare(args: argparse.Namespace, bench: Bench) -> None:
    if not args.json:
        print("Ours runs in the VM with threads=1; peers run on the host with one thread.")
        print("oneDNN's matmul gets the same plain layouts as we do, with nothing prepacked.")
        print("Its convolution gets the layouts that it prefers, reordered outside the timing.")
        print("Figures are medians (least-most). A ratio above 1 means ours is faster.\n")
        print_line("work", "unit", "ours", "peer", "ratio", "against")
    for group in args.only.split(","):
        rows = []
        for row in GROUPS[group](bench):
            rows.append(row)
            if args.json:
                print(json.dumps({"group": group, **asdict(row), "ratio": row.ratio}), flush=True)
            else:
                print_row(row)
        if group == "shapes" and not args.json:
            print(summary(rows))
    for guest, first in bench.first_readings:
        check_clock(first, guest.read_clock())


def main() -> int:
    args = parse_args()
    try:
        with ExitStack() as stack:
            compare(args, Bench(args, stack))
    except (BenchError, OSError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
