# SPDX-License-Identifier: MIT
"""Each family's forward pass in float64, over the whole text and with no cache."""

import math

import numpy as np

ACTIVATIONS = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_new": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attend(queries, keys, values, scale):
    """All three are [tokens, heads, size]."""
    count, heads = queries.shape[:2]
    keys, values = (np.repeat(x, heads // x.shape[1], axis=1) for x in (keys, values))
    future = np.triu(np.full((count, count), -np.inf), 1)
    scores = np.einsum("thd,shd->hts", queries, keys) * scale + future
    return np.einsum("hts,shd->thd", softmax(scores), values).reshape(count, -1)


def frequencies(size, theta, scaling):
    plain = theta ** -(np.arange(0, size, 2) / size)
    if not scaling:
        return plain
    slow = plain / scaling["factor"]
    if scaling.get("rope_type") != "llama3":
        return slow
    turns = scaling["original_max_position_embeddings"] * plain / (2 * np.pi)
    kept = np.interp(turns, [scaling["low_freq_factor"], scaling["high_freq_factor"]], [0, 1])
    return kept * plain + (1 - kept) * slow


def rotate(x, speeds, real, imaginary):
    turned = x[..., real] + 1j * x[..., imaginary]
    turned *= np.exp(1j * np.outer(np.arange(len(x)), speeds))[:, None]
    x = x.copy()
    x[..., real], x[..., imaginary] = turned.real, turned.imag
    return x


class Reference:
    def __init__(self, config, weights):
        self.config = config
        self.weights = {name: values.astype(np.float64) for name, values in weights.items()}

    def linear(self, name, x, transposed=False):
        matrix = self.weights[f"{name}.weight"]
        return x @ (matrix if transposed else matrix.T) + self.weights.get(f"{name}.bias", 0)

    def norm(self, name, x):
        if "n_embd" in self.config:
            x = x - x.mean(-1, keepdims=True)
            epsilon = self.config.get("layer_norm_epsilon", 1e-5)
        else:
            epsilon = self.config.get("rms_norm_eps", 1e-6)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
        return x * self.weights[f"{name}.weight"] + self.weights.get(f"{name}.bias", 0)

    def gpt2_layer(self, index, x):
        config, name = self.config, f"transformer.h.{index}"
        fused = self.linear(f"{name}.attn.c_attn", self.norm(f"{name}.ln_1", x), True)
        q, k, v = fused.reshape(len(x), 3, config["n_head"], -1).swapaxes(0, 1)
        scale = q.shape[-1] ** -0.5 if config.get("scale_attn_weights", True) else 1
        if config.get("scale_attn_by_inverse_layer_idx"):
            scale /= index + 1
        x = x + self.linear(f"{name}.attn.c_proj", attend(q, k, v, scale), True)
        inner = self.linear(f"{name}.mlp.c_fc", self.norm(f"{name}.ln_2", x), True)
        inner = ACTIVATIONS[config.get("activation_function", "gelu_new")](inner)
        return x + self.linear(f"{name}.mlp.c_proj", inner, True)

    def gptj_layer(self, index, x):
        name, size = f"transformer.h.{index}", self.config["rotary_dim"]
        normed, shape = self.norm(f"{name}.ln_1", x), (len(x), self.config["n_head"], -1)
        q, k, v = (self.linear(f"{name}.attn.{p}_proj", normed).reshape(shape) for p in "qkv")
        speeds = frequencies(size, 10000, None)
        q, k = (rotate(y, speeds, slice(0, size, 2), slice(1, size, 2)) for y in (q, k))
        x = x + self.linear(f"{name}.attn.out_proj", attend(q, k, v, q.shape[-1] ** -0.5))
        inner = ACTIVATIONS["gelu_new"](self.linear(f"{name}.mlp.fc_in", normed))
        return x + self.linear(f"{name}.mlp.fc_out", inner)

    def llama_layer(self, index, x):
        config, name = self.config, f"model.layers.{index}"
        size = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
        normed, shape = self.norm(f"{name}.input_layernorm", x), (len(x), -1, size)
        q, k, v = (self.linear(f"{name}.self_attn.{p}_proj", normed).reshape(shape) for p in "qkv")
        speeds = frequencies(size, config.get("rope_theta", 10000), config.get("rope_scaling"))
        q, k = (rotate(y, speeds, slice(size // 2), slice(size // 2, size)) for y in (q, k))
        x = x + self.linear(f"{name}.self_attn.o_proj", attend(q, k, v, size**-0.5))
        normed = self.norm(f"{name}.post_attention_layernorm", x)
        gate, up = (self.linear(f"{name}.mlp.{part}_proj", normed) for part in ("gate", "up"))
        inner = ACTIVATIONS[config.get("hidden_act", "silu")](gate) * up
        return x + self.linear(f"{name}.mlp.down_proj", inner)

    def logits(self, ids):
        """A row for each position."""
        family = self.config["model_type"]
        if family in ("gpt2", "gptj"):
            embedding, final = "transformer.wte", "transformer.ln_f"
            layer, count = getattr(self, f"{family}_layer"), self.config["n_layer"]
        else:
            embedding, final = "model.embed_tokens", "model.norm"
            layer, count = self.llama_layer, self.config["num_hidden_layers"]
        x = self.weights[f"{embedding}.weight"][ids]
        if family == "gpt2":
            x = x + self.weights["transformer.wpe.weight"][: len(ids)]
        for index in range(count):
            x = layer(index, x)
        head = "lm_head" if "lm_head.weight" in self.weights else embedding
        return self.linear(head, self.norm(final, x))

    def logits_behind(self, result):
        """The rows of logits from which a run of accel-llm chose its tokens."""
        return self.logits(result["prompt_ids"] + result["ids"][:-1])[-len(result["ids"]) :]
