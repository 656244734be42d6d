# SPDX-License-Identifier: MIT
"""Two simpler predictions, from nothing but counts of operations and bytes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rows import Row, config_of

ELEMENT_BYTES = {"bf16": 2, "fp8": 1}
# The vendors' peak rates, in operations and in bytes per second.
PEAKS = {
    "gaudi2": {"bf16": 432e12, "fp8": 865e12},
    "gaudi3": {"bf16": 1677e12, "fp8": 1677e12},
    "tpu-v4": {"bf16": 275e12},
}
BANDWIDTHS = {"gaudi2": 2.46e12, "gaudi3": 3.7e12, "tpu-v4": 1.2e12}


@dataclass(frozen=True)
class Phase:
    operations: float
    bytes: float


@dataclass(frozen=True)
class Transformer:
    """Counts of elements. The widths are those of all layers, for one token."""

    body: int
    head: int
    query_width: int
    cache_width: int


def transformer_of(row: Row) -> Transformer:
    config = json.loads(config_of(row).read_text())
    if config["model_type"] == "llama":
        hidden, layers = config["hidden_size"], config["num_hidden_layers"]
        keys = hidden * config["num_key_value_heads"] // config["num_attention_heads"]
        mlp = 3 * config["intermediate_size"]
    else:
        hidden, layers = config["n_embd"], config["n_layer"]
        keys, mlp = hidden, 8 * hidden
    body = layers * hidden * (2 * hidden + 2 * keys + mlp)
    return Transformer(body, hidden * config["vocab_size"], layers * hidden, 2 * layers * keys)


def phases_of(row: Row) -> list[Phase]:
    size = ELEMENT_BYTES[row.dtype]
    if row.kind == "gemm":
        m, n, k = row.shape
        return [Phase(2 * m * n * k, size * (m * k + k * n) + 2 * m * n)]
    batch, prompt, output = row.shape
    model = transformer_of(row)

    def phase(steps: int, tokens: int, seen: float, cached: float, rows: int) -> Phase:
        products = tokens * (model.body + 2 * seen * model.query_width) + rows * model.head
        elements = model.body + model.head + batch * cached * model.cache_width
        return Phase(steps * 2 * batch * products, steps * size * elements)

    middle = prompt + output / 2
    return [
        phase(1, prompt, prompt / 2, 0, 1 if output else prompt),
        phase(max(output - 1, 0), 1, middle, middle, 1),
    ]


def roofline(row: Row) -> float:
    peak, bandwidth = PEAKS[row.profile][row.dtype], BANDWIDTHS[row.profile]
    return sum(max(phase.operations / peak, phase.bytes / bandwidth) for phase in phases_of(row))


def least_squares(row: Row, rows: Sequence[Row]) -> float:
    """A linear model in operations and bytes, fitted for least relative error on the row's chip."""

    def terms(of: Row) -> list[float]:
        phases = phases_of(of)
        return [
            1e-6,
            sum(phase.operations for phase in phases) / PEAKS[of.profile][of.dtype],
            sum(phase.bytes for phase in phases) / BANDWIDTHS[of.profile],
        ]

    table = [np.divide(terms(of), of.seconds) for of in rows if of.profile == row.profile]
    weights = np.linalg.lstsq(np.array(table), np.ones(len(table)), rcond=None)[0]
    return float(weights @ terms(row))
