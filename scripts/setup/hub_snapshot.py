# SPDX-License-Identifier: MIT
"""Download what llama.cpp's converter reads of a model, and print its folder."""

import sys

from huggingface_hub import snapshot_download

FILES = ["*.json", "*.jinja", "*.txt", "*.model", "model*.safetensors"]


def main(name: str) -> None:
    try:
        print(snapshot_download(name, allow_patterns=FILES, ignore_patterns=["onnx/*"]))
    except Exception as error:  # The exception types vary between client releases.
        sys.exit(f"cannot download {name}: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
