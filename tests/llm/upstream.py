# SPDX-License-Identifier: MIT
"""Ask transformers and tokenizers, which live in an environment of their own."""

import json
import subprocess
from pathlib import Path

from llm_command import environment
from support import ROOT

PROMPTS = [
    "The best way to test a device driver is",
    "Café naïve, déjà vu: Ångström's résumé says",
    "東京は日本の首都です。中文和한국어",
    "I love pizza 🍕🍕 and my family 👩\u200d👩\u200d👧 because",
    "def main():\n\n\n    x   =  1\n\t\treturn    ",
]


class Upstream:
    """Its methods are the functions of upstream_worker.py."""

    def __enter__(self):
        prefix = Path(subprocess.check_output([ROOT / "scripts/setup/torch"], text=True).strip())
        self.worker = subprocess.Popen(
            [prefix / "bin/python", Path(__file__).with_name("upstream_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(PYTHONPATH=None, PYTHONNOUSERSITE=1, OMP_NUM_THREADS=1),
        )
        return self

    def __exit__(self, *_):
        self.worker.communicate()

    def __getattr__(self, function):
        def call(*args):
            print(json.dumps([function, *args], default=str), file=self.worker.stdin, flush=True)
            answer = json.loads(self.worker.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["value"]

        return call
