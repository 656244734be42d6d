# SPDX-License-Identifier: MIT
"""Print the table of estimated training steps in docs/pytorch.md. Run it with accel-python."""

from collections.abc import Callable
from typing import Any

import qnpu_torch
import torch
import transformers

MESHES = [(side, side, side) for side in (2, 4, 8, 16)]


def step_of(model: Any, **batch: Any) -> Callable[[], Any]:
    compiled = torch.compile(model, backend="qnpu")

    def loss() -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return compiled(**batch).loss

    return loss


def print_row(name: str, model: Any, optimizer: str, **batch: Any) -> None:
    loss = step_of(model, **batch)
    options: dict[str, Any] = {"profile": "tpu-v4", "optimizer": optimizer, "update": "replicated"}
    steps = [
        qnpu_torch.estimate_step(loss, model.parameters(), mesh=mesh, **options) for mesh in MESHES
    ]
    times = " | ".join(f"{step.step_ms:.0f}" for step in steps)
    print(f"| {name} | {steps[0].forward_ms + steps[0].backward_ms:.0f} | {times} |", flush=True)


def main() -> None:
    large = transformers.BertConfig(
        hidden_size=1024,
        intermediate_size=4096,
        num_attention_heads=16,
        num_hidden_layers=24,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    ids = torch.zeros(8, 512, dtype=torch.int64)
    bert = transformers.BertForMaskedLM(large)
    print_row("BERT-large, 8 x 512 tokens, AdamW", bert, "adamw", input_ids=ids, labels=ids.clone())
    resnet = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    images = {"pixel_values": torch.zeros(32, 3, 224, 224), "labels": torch.zeros(32).long()}
    print_row("ResNet-50, 32 images, SGD", resnet, "sgd", **images)


if __name__ == "__main__":
    main()
