# SPDX-License-Identifier: MIT
"""Small random models, written as transformers would save them."""

import json
import struct

import numpy as np
import small_tokenizers

VOCAB = 367
GPT = {"n_embd": 48, "n_head": 4, "n_layer": 2, "n_positions": 96, "vocab_size": VOCAB}
LLAMA = {
    "model_type": "llama",
    "hidden_size": 48,
    "intermediate_size": 67,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 96,
    "vocab_size": VOCAB,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
CONFIGS = {
    "gpt2": {**GPT, "model_type": "gpt2"},
    "gpt2-options": {
        **GPT,
        "model_type": "gpt2",
        "n_inner": 53,
        "activation_function": "gelu",
        "layer_norm_epsilon": 0.1,
        "scale_attn_weights": False,
        "scale_attn_by_inverse_layer_idx": True,
        "tie_word_embeddings": False,
    },
    "gptj": {**GPT, "model_type": "gptj", "rotary_dim": 8},
    "llama": LLAMA,
    "llama-options": {
        **LLAMA,
        "head_dim": 20,
        "num_key_value_heads": 6,
        "attention_bias": True,
        "mlp_bias": True,
        "hidden_act": "relu",
        "rms_norm_eps": 0.1,
        "tie_word_embeddings": True,
        "rope_scaling": {"type": "linear", "factor": 2.0},
    },
    "llama3": {**LLAMA, "head_dim": 16, "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE},
    "qwen2": {
        **LLAMA,
        "model_type": "qwen2",
        "num_key_value_heads": 1,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
}


def gpt_modules(config):
    width, gpt2 = config["n_embd"], config["model_type"] == "gpt2"
    inner = config.get("n_inner", 4 * width)
    yield "transformer.wte", (config["vocab_size"], width), None
    yield "transformer.ln_f", (width,), width
    if gpt2:
        yield "transformer.wpe", (config["n_positions"], width), None
    if not config.get("tie_word_embeddings", gpt2):
        yield "lm_head", (config["vocab_size"], width), None if gpt2 else config["vocab_size"]
    for index in range(config["n_layer"]):
        layer = f"transformer.h.{index}"
        yield f"{layer}.ln_1", (width,), width
        if gpt2:
            yield f"{layer}.ln_2", (width,), width
            yield f"{layer}.attn.c_attn", (width, 3 * width), 3 * width
            yield f"{layer}.attn.c_proj", (width, width), width
            yield f"{layer}.mlp.c_fc", (width, inner), inner
            yield f"{layer}.mlp.c_proj", (inner, width), width
        else:
            for name in ("q", "k", "v", "out"):
                yield f"{layer}.attn.{name}_proj", (width, width), None
            yield f"{layer}.mlp.fc_in", (inner, width), inner
            yield f"{layer}.mlp.fc_out", (width, inner), width


def llama_modules(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    output_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    qkv_bias = output_bias or config["model_type"] == "qwen2"
    yield "model.embed_tokens", (config["vocab_size"], width), None
    yield "model.norm", (width,), None
    if not config.get("tie_word_embeddings"):
        yield "lm_head", (config["vocab_size"], width), None
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        yield f"{layer}.input_layernorm", (width,), None
        yield f"{layer}.post_attention_layernorm", (width,), None
        for name, shape, bias in [
            ("self_attn.q_proj", (queries, width), qkv_bias),
            ("self_attn.k_proj", (keys, width), qkv_bias),
            ("self_attn.v_proj", (keys, width), qkv_bias),
            ("self_attn.o_proj", (width, queries), output_bias),
            ("mlp.gate_proj", (inner, width), mlp_bias),
            ("mlp.up_proj", (inner, width), mlp_bias),
            ("mlp.down_proj", (width, inner), mlp_bias),
        ]:
            yield f"{layer}.{name}", shape, shape[0] if bias else None


def random_weights(config):
    """Large enough that attention is far from uniform and every bias matters."""
    rng = np.random.default_rng(1)
    modules = gpt_modules if "n_embd" in config else llama_modules
    weights = {}
    for name, shape, bias in modules(config):
        weights[f"{name}.weight"] = rng.normal(1 if len(shape) == 1 else 0, 0.17, shape)
        if bias:
            weights[f"{name}.bias"] = rng.normal(0, 0.2, bias)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def encode(values, dtype):
    if dtype == "BF16":
        return (values.view("<u4") >> 16).astype("<u2")
    return values.astype({"F32": "<f4", "F16": "<f2", "I8": "i1"}[dtype])


def as_stored(values, dtype):
    data = encode(values, dtype)
    return (data.astype("<u4") << 16).view("<f4") if dtype == "BF16" else data.astype("<f4")


def pack_safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def unpack_safetensors(contents):
    end = 8 + struct.unpack_from("<Q", contents)[0]
    return json.loads(contents[8:end]), contents[end:]


def write_safetensors(path, weights, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in weights.items():
        start = len(data)
        data += encode(values, dtype).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(data)]}
    path.write_bytes(pack_safetensors(header, data))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")


def write_files(folder, files):
    folder.mkdir(exist_ok=True)
    for name, value in files.items():
        write_json(folder / name, value)
    return folder


def edit_json(path, **changes):
    write_json(path, {**json.loads(path.read_bytes()), **changes})


def write_model(folder, config, dtype="F32", shards=1):
    """Returns the weights, as the files hold them."""
    weights = random_weights(config)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", {"eos_token_id": None, **config})
    write_json(folder / "tokenizer.json", small_tokenizers.gpt2())
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, dtype)
    else:
        files = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
        places = {name: files[index % shards] for index, name in enumerate(weights)}
        for file in files:
            part = {name: weights[name] for name in weights if places[name] == file}
            write_safetensors(folder / file, part, dtype)
        write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
    return {name: as_stored(values, dtype) for name, values in weights.items()}


def random_prompt(length):
    return np.random.default_rng(length).integers(VOCAB, size=length).tolist()
