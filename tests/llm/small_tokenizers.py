# SPDX-License-Identifier: MIT
"""Small tokenizer.json files in the style of each family, and text to try them on."""

import collections
import functools
import itertools
import random
import re

CORPUS = (
    "the theory of the thing is that they're there, and it's the 100th time in 2024!\n\n"
    "    def café(naïve):  # déjà vu\n\t\treturn 12345 + 1000\r\n"
    "日本語の本 日本 привет привет 🙂🙂 aaaaaaaa ....   WE'LL we'll then the end. "
)
TEXTS = [
    "the theory of the thing",
    " they're there, WE'LL see: it's 12345678!",
    "café cafe\u0301 naïve \u212b \ufb01n \u1112\u1161\u11ab \uac00\u11a7",
    "日本語の本 中文 привет",
    "🙂🙂 👩\u200d👩\u200d👧 🇫🇷",
    "a  b   c    \n\n\n  d\t\te \r\n\r\n   ",
    "a \u00a0\u180e\u2028\u3000 b\x1c\x85 c",
    "<s>the</s> <s> end</s>the<|end|>",
    "a  <left>  b  <right>  c word, sword words",
    "aaaaaaaaaaa ....... ▁the▁",
    " ",
    "",
]
MARK = "▁"
SPLIT_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_alphabet():
    shown = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
    hidden = [byte for byte in range(256) if byte not in shown]
    return [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]


@functools.cache
def learn_merges(text, count=90):
    """Merges that cross words too, so that a wrong split changes the ids."""
    symbols, merges = list(text), []
    for _ in range(count):
        pair = collections.Counter(itertools.pairwise(symbols)).most_common(1)[0][0]
        merges.append(pair)
        merged = []
        for symbol in symbols:
            if merged and (merged[-1], symbol) == pair:
                merged[-1] += symbol
            else:
                merged.append(symbol)
        symbols = merged
    return merges


def assemble(alphabet, merges, model, **parts):
    tokens = dict.fromkeys([*alphabet, *("".join(pair) for pair in merges)])
    vocab = {token: index for index, token in enumerate(tokens)}
    flags = dict.fromkeys(["special", "normalized", "single_word", "lstrip", "rstrip"], False)
    added = [
        ("<s>", "special"),
        ("</s>", "special"),
        ("<|end|>", "special"),
        ("<left>", "lstrip"),
        ("<right>", "rstrip"),
        ("word", "single_word"),
        ("Ån", "normalized"),
        ("<s>the", "lstrip"),
    ]
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": len(vocab) + index, "content": content, **flags, flag: True}
            for index, (content, flag) in enumerate(added)
        ],
        "model": {"type": "BPE", "vocab": vocab, "merges": [list(m) for m in merges], **model},
        **parts,
    }


def begin_with_bos(tokenizer):
    bos = tokenizer["added_tokens"][0]["id"]
    single = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [bos], "tokens": ["<s>"]}},
    }
    return tokenizer


def byte_level(before=None, model=(), normalizer=None, **options):
    alphabet = byte_alphabet()
    merges = learn_merges("".join(alphabet[byte] for byte in CORPUS.encode()))
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, **options}
    steps = {"type": "Sequence", "pretokenizers": [before, step]} if before else step
    parts = {"normalizer": normalizer, "pre_tokenizer": steps, "decoder": step}
    return assemble(alphabet, merges, dict(model), **parts)


def split(digits):
    pattern = {"Regex": SPLIT_WORDS % digits}
    return {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}


def gpt2():
    tokenizer = byte_level()
    tokenizer["model"]["merges"] = [" ".join(pair) for pair in tokenizer["model"]["merges"]]
    return tokenizer


def llama3():
    tokenizer = byte_level(split("{1,3}"), {"ignore_merges": True}, use_regex=False)
    # A token that no merge leads to shows whether ignore_merges is obeyed.
    vocab = tokenizer["model"]["vocab"]
    vocab["Ġsee"] = len(vocab)
    for token in tokenizer["added_tokens"]:
        token["id"] += 1
    return begin_with_bos(tokenizer)


def replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def metaspace(scheme, split_words):
    return {
        "type": "Metaspace",
        "replacement": MARK,
        "prepend_scheme": scheme,
        "split": split_words,
    }


def sentencepiece(byte_fallback=True, **parts):
    text = CORPUS.replace(" ", MARK)
    alphabet = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *sorted(set(text))]
    model = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": byte_fallback}
    decoders = [
        replace(MARK, " "),
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    parts.setdefault("decoder", {"type": "Sequence", "decoders": decoders})
    return begin_with_bos(assemble(alphabet, learn_merges(text), model, **parts))


def llama2():
    steps = [{"type": "Prepend", "prepend": MARK}, replace(" ", MARK)]
    return sentencepiece(normalizer={"type": "Sequence", "normalizers": steps})


STYLES = {
    "gpt2": gpt2,
    "prefix-space": lambda: byte_level(normalizer={"type": "NFD"}, add_prefix_space=True),
    "smollm2": lambda: byte_level({"type": "Digits", "individual_digits": True}),
    "qwen2": lambda: byte_level(split(""), normalizer={"type": "NFC"}, use_regex=False),
    "llama3": llama3,
    "llama2": llama2,
    "metaspace-first": lambda: sentencepiece(pre_tokenizer=metaspace("first", False)),
    "metaspace-split": lambda: sentencepiece(
        byte_fallback=False,
        normalizer={"type": "NFKC"},
        pre_tokenizer=metaspace("always", True),
        decoder=metaspace("always", True),
    ),
}


def random_text(seed, pieces):
    """Characters of Unicode 3.2 and emoji, on which every library's tables agree."""
    rng = random.Random(seed)
    words = re.findall(r"<[^>]*>|\w+|\W", CORPUS + "".join(TEXTS) + "Ån A\u030an 'S 'ſ")
    blocks = [
        (0x1, 0x7F),
        (0x80, 0x220),
        (0x300, 0x34F),
        (0x400, 0x486),
        (0x621, 0x63A),
        (0x905, 0x939),
        (0x1100, 0x11F9),
        (0x2000, 0x2052),
        (0x2153, 0x2183),
        (0x3041, 0x3096),
        (0x4E00, 0x9FA5),
        (0xAC00, 0xD7A3),
        (0xFF01, 0xFF9F),
        (0x1F600, 0x1F64F),
    ]

    def piece():
        kind = rng.random()
        if kind < 0.5:
            return rng.choice(words)
        if kind < 0.7:
            return rng.choice(" \n\t\r") * rng.randint(1, 5)
        block = rng.choice(blocks)
        return "".join(chr(rng.randint(*block)) for _ in range(rng.randint(1, 4)))

    return "".join(piece() for _ in range(pieces))


def random_ids(seed, tokenizer, count):
    rng = random.Random(seed)
    return [rng.randrange(len(tokenizer["model"]["vocab"]) + 3) for _ in range(count)]


def added(content, **flags):
    names = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    return {"content": content, **dict.fromkeys(names, False), **flags}


def with_settings(style, files=(), **settings):
    """The files of a tokenizer. `new_tokens` are numbered into an added_tokens_decoder."""
    tokenizer = STYLES[style]()
    tokens = tokenizer["added_tokens"]
    if "new_tokens" in settings:
        decoder = {token["content"]: dict(token) for token in tokens}
        for token in settings.pop("new_tokens"):
            fresh = {"id": tokens[0]["id"] + len(decoder)}
            decoder.setdefault(token["content"], fresh).update(token)
        settings["added_tokens_decoder"] = {token.pop("id"): token for token in decoder.values()}
    usual = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "</s>", "pad_token": None}
    config = {"model_max_length": int(1e30), **usual, **settings}
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": config, **dict(files)}


def older_files():
    last = gpt2()["added_tokens"][-1]["id"]
    files = {
        "added_tokens.json": {"<b>": last + 2, "<a>": last + 1},
        "special_tokens_map.json": {"pad_token": "<a>", "mask_token": added("<c>", lstrip=True)},
    }
    del files["special_tokens_map.json"]["mask_token"]["special"]
    return with_settings("gpt2", files, tokenizer_class="GPT2Tokenizer")


NEW_TOKENS = [added("<a>", rstrip=True), added("<b>", special=True), added("<left>")]
CONFIGURED_TEXTS = [
    "the end</s>the <s> theory",
    " the  <a>  <b>  <c>  <left>  end<|end|>",
]
CONFIGURED = {
    "gpt2-prefix": lambda: with_settings(
        "gpt2", tokenizer_class="GPT2TokenizerFast", add_prefix_space=True
    ),
    "qwen2-tokens": lambda: with_settings(
        "qwen2", tokenizer_class="Qwen2Tokenizer", new_tokens=NEW_TOKENS, errors="replace"
    ),
    "llama3-tokens": lambda: with_settings(
        "llama3",
        tokenizer_class="PreTrainedTokenizerFast",
        new_tokens=NEW_TOKENS,
        clean_up_tokenization_spaces=True,
    ),
    "named-tokens": lambda: with_settings(
        "llama3",
        tokenizer_class="PreTrainedTokenizerFast",
        additional_special_tokens=["<a>", "the"],
        image_token="<b>",
        pad_token="<c>",
    ),
    "older-files": older_files,
    "llama2": lambda: with_settings(
        "llama2", tokenizer_class="LlamaTokenizer", legacy=False, add_bos_token=True
    ),
    "llama2-legacy": lambda: with_settings("llama2", tokenizer_class="LlamaTokenizer", legacy=True),
    "llama2-no-prefix": lambda: with_settings(
        "llama2", tokenizer_class="LlamaTokenizerFast", add_prefix_space=False
    ),
}
