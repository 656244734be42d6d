# SPDX-License-Identifier: MIT
"""Small random models as GGUF files. Each token is one printable character or a byte."""

import sys

import numpy as np
from llama_command import UPSTREAM

sys.path.append(str(UPSTREAM / "usr/lib/python3/dist-packages"))
import gguf  # noqa: E402

WIDTH, INNER, HEADS, LAYERS, CONTEXT, EXPERTS = 256, 512, 4, 2, 1024, 4
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
TOKEN_TYPES = [2, 3, 3, *[6] * 256, 1]


class Writer(gguf.GGUFWriter):
    def __init__(self, path, architecture):
        super().__init__(path, architecture)
        self.random = np.random.default_rng(1)

    def matrix(self, name, *shape, bias=False, gain=1.0):
        values = self.random.normal(0, gain * shape[-1] ** -0.5, shape)
        self.add_tensor(f"{name}.weight", values.astype(np.float16))
        if bias:
            self.vector(f"{name}.bias", shape[0], 0)

    def vector(self, name, size, mean):
        self.add_tensor(name, self.random.normal(mean, 0.2, size).astype(np.float32))

    def table(self, name, rows):
        self.add_tensor(f"{name}.weight", self.random.normal(0, 1, (rows, WIDTH)).astype("f4"))

    def norm(self, name, bias=False):
        self.vector(f"{name}.weight", WIDTH, 1)
        if bias:
            self.vector(f"{name}.bias", WIDTH, 0)

    def finish(self):
        self.write_header_to_file()
        self.write_kv_data_to_file()
        self.write_tensors_to_file()
        self.close()


def llama_layer(out, name, family):
    out.norm(f"{name}.attn_norm")
    for part, outputs in ("q", WIDTH), ("k", WIDTH // 2), ("v", WIDTH // 2):
        out.matrix(f"{name}.attn_{part}", outputs, WIDTH, bias=family == "qwen2")
    out.matrix(f"{name}.attn_output", WIDTH, WIDTH)
    out.norm(f"{name}.ffn_norm")
    experts, suffix = ((EXPERTS,), "_exps") if family == "experts" else ((), "")
    if experts:
        out.table(f"{name}.ffn_gate_inp", EXPERTS)
    out.matrix(f"{name}.ffn_gate{suffix}", *experts, INNER, WIDTH)
    out.matrix(f"{name}.ffn_up{suffix}", *experts, INNER, WIDTH)
    out.matrix(f"{name}.ffn_down{suffix}", *experts, WIDTH, INNER)


def classic_layer(out, name, family):
    norms = ("attn", "ffn") if family == "gpt2" else ("attn_output", "layer_output")
    for norm in norms:
        out.norm(f"{name}.{norm}_norm", bias=True)
    out.matrix(f"{name}.attn_qkv", 3 * WIDTH, WIDTH, bias=True)
    out.matrix(f"{name}.attn_output", WIDTH, WIDTH, bias=True)
    out.matrix(f"{name}.ffn_up", INNER, WIDTH, bias=True)
    out.matrix(f"{name}.ffn_down", WIDTH, INNER, bias=True)


def write_model(path, family):
    """`family` is llama, qwen2, gpt2, bert, or experts for a mixture-of-experts Llama."""
    classic = family in ("gpt2", "bert")
    out = Writer(path, "llama" if family == "experts" else family)
    out.add_context_length(CONTEXT)
    out.add_embedding_length(WIDTH)
    out.add_feed_forward_length(INNER)
    out.add_block_count(LAYERS)
    out.add_head_count(HEADS)
    out.add_head_count_kv(HEADS if classic else HEADS // 2)
    out.add_layer_norm_eps(1e-5)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_tokenizer_model("llama")
    out.add_token_list(TOKENS)
    out.add_token_types(TOKEN_TYPES)
    out.add_token_scores([0.0] * len(TOKENS))
    if family == "experts":
        out.add_expert_count(EXPERTS)
        out.add_expert_used_count(2)

    out.matrix("token_embd", len(TOKENS), WIDTH, gain=16)
    if classic:
        out.table("position_embd", CONTEXT)
    for index in range(LAYERS):
        (classic_layer if classic else llama_layer)(out, f"blk.{index}", family)
    if family == "bert":
        out.add_causal_attention(False)
        out.add_pooling_type(gguf.PoolingType.MEAN)
        out.add_token_type_count(2)
        out.table("token_types", 2)
        out.norm("token_embd_norm", bias=True)
    else:
        out.norm("output_norm", bias=classic)
        head = out.random.normal(0, 3 * WIDTH**-0.5, (len(TOKENS), WIDTH))
        # The server wants text, so the other bytes are never the likeliest.
        head[: TOKENS.index("<0x21>")] = head[TOKENS.index("<0x7F>") :] = 0
        out.add_tensor("output.weight", head.astype(np.float16))
    out.finish()
    return path


def write_lora(path, rank=4):
    """An adapter for the Llama."""
    out = Writer(path, "llama")
    out.add_type("adapter")
    out.add_string("adapter.type", "lora")
    out.add_float32("adapter.lora.alpha", rank)
    for index in range(LAYERS):
        for part, outputs in ("attn_q", WIDTH), ("ffn_up", INNER):
            for half, shape in ("a", (rank, WIDTH)), ("b", (outputs, rank)):
                values = out.random.normal(0, shape[1] ** -0.5, shape).astype(np.float32)
                out.add_tensor(f"blk.{index}.{part}.weight.lora_{half}", values)
    out.finish()
    return path
