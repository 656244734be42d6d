# SPDX-License-Identifier: MIT
"""Tokenizers of each style, against ids and text recorded from `tokenizers`."""

import json
from pathlib import Path

import pytest
from llm_command import failure, output, tokenize
from small_models import write_json
from small_tokenizers import STYLES, TEXTS, gpt2, llama2, random_ids, random_text, replace, split

RECORDED = json.loads(Path(__file__).with_name("recorded_tokens.json").read_bytes())


@pytest.fixture
def save(tmp_path):
    def write(tokenizer):
        write_json(tmp_path / "tokenizer.json", tokenizer)
        return tmp_path

    return write


def from_file(folder, contents):
    args = ["tokenize", "--model", folder, "--prompt-file", "-", "--json"]
    return json.loads(output(*args, stdin=contents))


@pytest.mark.parametrize("style", STYLES)
def test_ids_and_text_equal_the_recorded_ones(save, style):
    tokenizer = STYLES[style]()
    folder = save(tokenizer)
    for index, prompt in enumerate([*TEXTS, random_ids(0, tokenizer, 60)]):
        assert tokenize(folder, prompt) == RECORDED[f"{style} {index}"], prompt


@pytest.mark.parametrize("style", ["gpt2", "smollm2", "llama3"])
def test_byte_level_text_survives_a_round_trip(save, style):
    text = random_text(1, 5000)
    assert tokenize(save({**STYLES[style](), "added_tokens": []}), text)["text"] == text


def test_bytes_decode_as_python_decodes_them(save):
    contents = bytes(token % 256 for token in random_ids(2, gpt2(), 5000)) + b"\xf0\x9f\x99"
    assert tokenize(save(gpt2()), list(contents))["text"] == contents.decode(errors="replace")


def test_nul_is_text_like_any_other(save):
    assert from_file(save(gpt2()), b"a\0b") == {"ids": [97, 0, 98], "text": "a\0b"}


@pytest.mark.parametrize("style", ["qwen2", "llama2"])
@pytest.mark.parametrize("unit", ["a", " ", "\u0301\u0323"])
def test_a_megabyte_with_no_break_is_tokenized(save, style, unit):
    """In quadratic time this would take hours."""
    text = unit * ((1 << 20) // len(unit.encode()))
    assert sorted(from_file(save(STYLES[style]()), text.encode())["text"]) == sorted(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_give_the_same_ids_however_they_were_saved(save, encoding):
    folder = save(llama2())
    expected = tokenize(folder, "café\nthe end\n")
    path = folder / "tokenizer.json"
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert from_file(folder, "café\r\nthe end\r\n".encode(encoding)) == expected


@pytest.mark.parametrize("bad", [b"\xe9", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_a_prompt_that_is_not_utf8_is_refused_with_the_place(save, bad):
    message = failure("tokenize", "--model", save(gpt2()), "--prompt", b"caf" + bad)
    assert f"not UTF-8: byte {bad[0]:#x} at offset 3" in message


def test_an_endless_prompt_file_is_refused(save):
    assert "limit" in failure("tokenize", "--model", save(gpt2()), "--prompt-file", "/dev/zero")


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("model", {"type": "Unigram"}, '"Unigram" is not supported'),
        ("model", {"dropout": 0.1}, '"dropout" is not supported'),
        ("model", {"end_of_word_suffix": "</w>"}, '"end_of_word_suffix" is not supported'),
        ("model", {"merges": ["a zz"]}, '"merges[0]" is "a zz"'),
        ("model", {"vocab": {"a": 2**40}}, '"a" is 1099511627776'),
        ("normalizer", {"type": "Precompiled"}, '"Precompiled" is not supported'),
        ("normalizer", replace("a", "a" * 1000), "times as long"),
        ("pre_tokenizer", {"type": "Whitespace"}, '"Whitespace" is not supported'),
        ("pre_tokenizer", {**split(""), "behavior": "Removed"}, '"Removed" is not supported'),
        ("pre_tokenizer", split(r"|\h"), r'"\h" in a pattern is not supported'),
        ("pre_tokenizer", split(r"|\pL"), r'"\p" in a pattern is not supported'),
        ("pre_tokenizer", split(r"|\p{scx:Han}"), r'"\p{scx:" in a pattern'),
        ("pre_tokenizer", split(r"|(?i:[\p{Lu}])"), "where case is ignored"),
        ("pre_tokenizer", split("|(?m:.)"), '"(?m" in a pattern'),
        ("pre_tokenizer", split("|a(?i)b|c"), '"(?i" in a pattern'),
        ("pre_tokenizer", split("|a{2}?"), '"{2}?" in a pattern'),
        ("pre_tokenizer", split(r"|\xc3\xa9"), r'"\xc3" in a pattern'),
        ("pre_tokenizer", {"novel": 1}, 'ByteLevel: the setting "novel" is not supported'),
        ("model", {"novel": 1}, 'model: the setting "novel" is not supported'),
        ("pre_tokenizer", split("("), "invalid pattern"),
        ("post_processor", {"type": "BertProcessing"}, '"BertProcessing" is not supported'),
        ("decoder", {"type": "WordPiece"}, '"WordPiece" is not supported'),
        ("decoder", {"type": "Strip", "content": " "}, "not supported at this place"),
    ],
)
def test_what_is_wrong_or_not_implemented_is_refused_by_name(save, part, change, cause):
    tokenizer = gpt2()
    tokenizer[part] = change if "type" in change else {**tokenizer[part], **change}
    assert cause in failure("tokenize", "--model", save(tokenizer), "--prompt", "a")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": "2.0"}, '"version" is "2.0", but must be "1.0"'),
        ({"novel": 1}, 'the setting "novel" is not supported'),
        ({"added_tokens": [{"id": 9999, "content": "<x>"}]}, '"<x>" has the id 9999'),
        ({"added_tokens": [{"id": 97, "content": "a", "novel": 1}]}, '"novel" is not supported'),
    ],
)
def test_what_the_tokenizers_library_would_not_take_as_written_is_refused(save, change, cause):
    assert cause in failure("tokenize", "--model", save({**gpt2(), **change}), "--prompt", "a")


@pytest.mark.parametrize(
    ("regex", "text", "expected"),
    [
        (r"\p{Han}", "日。、本「", "#。、#「"),
        (r"[\p{Hiragana}\p{Katakana}]", "のーカ・", "#ー#・"),
        (r"\P{Arabic}", "ب،", "ب#"),
        (r"\p{^Deva}", "क।", "क#"),
        (r"[^\p{han}\p{L}]", "日。a", "日#a"),
        (r"(?i:x)\p{Lu}", "XAxa", "#xa"),
    ],
)
def test_a_script_lacks_the_characters_that_it_shares_with_others(save, regex, text, expected):
    normalizer = {"type": "Replace", "pattern": {"Regex": regex}, "content": "#"}
    assert tokenize(save({**gpt2(), "normalizer": normalizer}), text)["text"] == expected
