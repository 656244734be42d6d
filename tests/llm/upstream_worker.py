# SPDX-License-Identifier: MIT
"""Answer calls from upstream.py, one JSON line each, with the reference libraries."""

import functools
import json
import sys
import traceback

import numpy as np
import tokenizers
import torch
import transformers


@functools.lru_cache(maxsize=1)
def load(model):
    network, report = transformers.AutoModelForCausalLM.from_pretrained(
        model, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return network


def tokenize(folder, prompts):
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    lists = [tokenizer.encode(item).ids if isinstance(item, str) else item for item in prompts]
    return [{"ids": ids, "text": tokenizer.decode(ids)} for ids in lists]


def auto_tokenize(folder, texts, copy=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if copy:
        tokenizer.save_pretrained(copy)
    lists = [tokenizer(text)["input_ids"] for text in texts]
    return [{"ids": ids, "text": tokenizer.decode(ids, skip_special_tokens=True)} for ids in lists]


def continue_ids(model, ids, count):
    whole = load(model).generate(torch.tensor([ids]), max_new_tokens=count)
    return whole[0, len(ids) :].tolist()


def generate(model, prompt, count):
    # For SmolLM2, AutoTokenizer's class leaves out a pre-tokenizer that tokenizer.json has.
    loader = transformers.AutoTokenizer if "gpt2" in model else transformers.PreTrainedTokenizerFast
    tokenizer = loader.from_pretrained(model)
    inputs = tokenizer(prompt, return_tensors="pt")
    prompt_ids = inputs["input_ids"][0].tolist()
    whole = load(model).generate(**inputs, max_new_tokens=count, do_sample=False)
    ids = whole[0, len(prompt_ids) :].tolist()
    text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return {"prompt_ids": prompt_ids, "ids": ids, "text": text}


def save_logits(model, ids, rows, path):
    np.save(path, load(model)(torch.tensor([ids])).logits[0, -rows:].numpy())


def save_again(model, folder):
    load(model).save_pretrained(folder, max_shard_size="100KB")


def main():
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    functions = {
        f.__name__: f
        for f in (tokenize, auto_tokenize, continue_ids, generate, save_logits, save_again)
    }
    for line in sys.stdin:
        name, *args = json.loads(line)
        try:
            answer = {"value": functions[name](*args)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
