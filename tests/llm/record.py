# SPDX-License-Identifier: MIT
"""Regenerate recorded_*.json from transformers: python3 tests/llm/record.py."""

import json
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "common"))

from llm_command import GPT2, fetch_real
from small_models import write_files, write_json
from small_tokenizers import CONFIGURED, CONFIGURED_TEXTS, STYLES, TEXTS, random_ids
from upstream import PROMPTS, Upstream


def save(name, cases):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in cases.items()]
    Path(__file__).with_name(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def tokenizer_cases(upstream, folder):
    for style, make in STYLES.items():
        tokenizer = make()
        write_json(folder / "tokenizer.json", tokenizer)
        results = upstream.tokenize(folder, [*TEXTS, random_ids(0, tokenizer, 60)])
        for index, result in enumerate(results):
            yield f"{style} {index}", result
    for name, make in CONFIGURED.items():
        results = upstream.auto_tokenize(write_files(folder / name, make()), CONFIGURED_TEXTS)
        yield f"configured {name}", results


def main():
    fetch_real(GPT2)
    with Upstream() as upstream, tempfile.TemporaryDirectory() as folder:
        save("recorded_tokens.json", dict(tokenizer_cases(upstream, Path(folder))))
        save("recorded_gpt2.json", {text: upstream.generate(GPT2, text, 32) for text in PROMPTS})


if __name__ == "__main__":
    main()
