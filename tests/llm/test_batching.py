# SPDX-License-Identifier: MIT
"""accel-llm generate --prompts: many prompts at once, over a paged cache."""

import json

import pytest
from llm_command import failure, generate, generate_all, generate_with_logits, output, tokenize
from reference_model import Reference
from small_models import CONFIGS, LLAMA, edit_json, random_prompt, write_model

LONG = {
    "gpt2": {**CONFIGS["gpt2"], "n_positions": 700},
    "llama": {**LLAMA, "max_position_embeddings": 700},
}
# From one token to several pages and several chunks.
PROMPTS = ["x", "déjà vu " * 50, "the end", "q z " * 60, "0123456789" * 55, "a b", "j" * 127]
LINES = ["the end", ' "déjà" vu ', "x,y"]


def outcomes(results):
    return [(r["prompt_ids"], r["ids"], r["text"], r["stop"]) for r in results]


def test_logits_match_the_reference_across_pages(tmp_path):
    weights = write_model(tmp_path, LONG["llama"])
    result, logits = generate_with_logits(tmp_path, random_prompt(380), "--tokens", 8)
    expected = Reference(LONG["llama"], weights).logits_behind(result)
    assert logits == pytest.approx(expected, abs=1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", ""),
        ("llama", "--dtype=bf16 --seed=5"),
        ("gpt2", "--dtype=int8 --seed=5"),
        ("llama", "--dtype=fp8"),
        ("gpt2", "--dtype=int4"),
    ],
)
def test_a_prompt_gives_the_same_tokens_alone_and_in_any_batch(tmp_path, name, options):
    write_model(tmp_path, LONG[name])
    options = [*options.split(), "--tokens", 10]
    alone = outcomes(generate(tmp_path, prompt, *options) for prompt in PROMPTS)
    for batch in (1, 3, 32):
        together = generate_all(tmp_path, PROMPTS, *options, "--batch", batch)
        assert outcomes(together["results"]) == alone


def test_a_prompt_joins_as_soon_as_another_ends(model):
    prompts = ["the end", "x", "x", "x"]
    long, short = (generate(model, prompt, "--tokens", 9)["ids"] for prompt in prompts[:2])
    assert short[2] not in long + short[:2]
    edit_json(model / "config.json", eos_token_id=short[2])
    run = generate_all(model, prompts, "--batch", 2, "--tokens", 9)
    assert [result["ids"] for result in run["results"]] == [long, *[short[:3]] * 3]
    assert run["counters"]["jobs"] == 9


def test_prompts_wait_for_pages_when_hbm_is_short(tmp_path):
    write_model(tmp_path, {**LLAMA, "head_dim": 1024, "num_key_value_heads": 6})
    prompts = [f"{number} x" for number in range(12)]
    roomy = generate_all(tmp_path, prompts, "--tokens", 2)
    tight = generate_all(tmp_path, prompts, "--tokens", 2, ACCEL_SIM="hbm-size=128M")
    assert outcomes(tight["results"]) == outcomes(roomy["results"])
    assert roomy["counters"]["jobs"] == 2 < tight["counters"]["jobs"]


def test_a_new_process_compiles_nothing_for_any_batch(tmp_path):
    write_model(tmp_path, LONG["gpt2"])
    cache = {"ACCEL_CACHE_SIZE": None, "ACCEL_CACHE_DIR": tmp_path / "recipes"}
    first = generate(tmp_path, "x", "--dtype=int8", "--tokens=1", **cache)
    assert first["compiles"] > 1 and first["compile_seconds"] > 0
    for options in ("--batch=1", "--batch=32", "--prefill-chunk=100"):
        assert generate_all(tmp_path, PROMPTS, "--dtype=int8", options, **cache)["compiles"] == 0


@pytest.mark.parametrize(
    ("encoding", "ending", "last", "lines"),
    [
        ("utf-8", "\n", "", [1, 2, 3]),
        ("utf-8", "\r", "\r", [1, 2, 3]),
        ("utf-8-sig", "\r\n", "\r\n", [1, 2, 3]),
        ("utf-16", "\r\n \t\r\n", "\r\n\r\n", [1, 3, 5]),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(model, encoding, ending, last, lines):
    data = (ending.join(LINES) + last).encode(encoding)
    run = json.loads(output("generate", "--model", model, "--prompts=-", "--json", stdin=data))
    assert outcomes(run["results"]) == outcomes(generate_all(model, LINES)["results"])
    assert [result["line"] for result in run["results"]] == lines


def test_json_lines_are_strings_or_objects_and_text_comes_in_their_order(model, tmp_path):
    path = tmp_path / "prompts.jsonl"
    path.write_text('"one\\ntwo"\n\n{"id": 7, "prompt": "x"}')
    expected = [prompt + generate(model, prompt)["text"] + "\n" for prompt in ("one\ntwo", "x")]
    assert output("generate", "--model", model, "--prompts", path, "--echo") == "".join(expected)


@pytest.mark.parametrize("name", ["-", "prompts", "prompts.json", "prompts.txt"])
@pytest.mark.parametrize(
    ("text", "options", "prompts"),
    [
        ('\n {"prompt": "a\\nb"}\r\n"c"\r\n', [], ["a\nb", "c"]),
        ('"a\\u00e9"\n"b"', [], ["aé", "b"]),
        ('"a"\nb\n{\n[1]', [], ['"a"', "b", "{", "[1]"]),
        ('"a," I said\n"b" too', [], ['"a," I said', '"b" too']),
        ('{"prompt": "a"}', ["--prompts-format=text"], ['{"prompt": "a"}']),
    ],
)
def test_json_lines_are_told_from_text_by_their_content(model, name, text, options, prompts):
    data, path = text.encode("utf-8-sig"), model / name
    path.write_bytes(data)
    args = ["generate", "--model", model, "--tokens=1", "--json", *options]
    result = json.loads(output(*args, "--prompts", "-" if name == "-" else path, stdin=data))
    assert [tokenize(model, each["prompt_ids"])["text"] for each in result["results"]] == prompts


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.txt", b"\n \n", "p.txt has no prompts"),
        ("p.txt", b"a\n\n\xe9\n", "p.txt: line 3: the text is not UTF-8"),
        ("p.txt", "a\n".encode("utf-16-le"), "line 1: it has a NUL byte"),
        ("p.txt", b"a\n" + b"q z " * 99, "line 2: the prompt has"),
        ("p.jsonl", b'"a"\nb\n', "line 2: invalid JSON"),
        ("p.jsonl", b'"a"\n""\n', "line 2: the prompt is empty"),
        ("p.txt", b'{"prompt": "a"}\nb\n', "line 2: invalid JSON"),
        ("p.txt", b'a\n{"prompt": "b"}\n', "give --prompts-format text"),
        ("p.txt", b'"a"\n"b', "line 2: invalid JSON"),
        ("p.json", b'[\n "a",\n "b"\n]\n', "one value on each line"),
        ("p.json", b'{\n "prompt": "a"\n}\n', "one value on each line"),
        ("p.jsonl", b"[1]", "line 1: it must be a string"),
        ("p.jsonl", b'{"text": "a"}', 'line 1: "prompt"'),
    ],
)
def test_a_bad_prompt_is_named_by_its_line(model, tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    assert message in failure("generate", "--model", model, "--prompts", tmp_path / name)
