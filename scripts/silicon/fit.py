# SPDX-License-Identifier: MIT
"""Fit the timing model's constants to the measurements, and write chip/timing/fitted.h."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from rows import ROOT, Row, Settings, predict, read_rows

PROFILES = ("gaudi2", "gaudi3", "tpu-v4", "tpu-v5e")
GAUDI, TPU = PROFILES[:2], PROFILES[2:]
HEADER = ROOT / "qemu-device/chip/timing/fitted.h"

ROUNDS = 6
NUDGE = 0.05
LONGEST_STEP = 0.5
# The loss is quadratic for errors below this, and linear above it.
SMALL_ERROR = 0.02
# A constant that strays from its guess by a factor of e costs as much as this error in one row.
STRAYING = 0.1

Vector: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Constant:
    parameter: str
    profiles: tuple[str, ...]
    guess: int
    most: int


CONSTANTS = (
    Constant("packet-ns", GAUDI, 2000, 100_000),
    Constant("packet-ns", TPU, 1000, 100_000),
    Constant("hbm-efficiency", ("gaudi2",), 800, 1000),
    Constant("hbm-efficiency", ("gaudi3",), 800, 1000),
    Constant("hbm-efficiency", TPU, 800, 1000),
    Constant("mme-efficiency", ("gaudi2",), 900, 1000),
    Constant("mme-efficiency", ("gaudi3",), 900, 1000),
    Constant("mme-efficiency", TPU, 900, 1000),
    Constant("tpc-issue-rate", GAUDI, 1000, 4000),
    Constant("tpc-issue-rate", TPU, 1000, 4000),
)
LINK_CONSTANTS = (
    Constant("link-efficiency", GAUDI, 900, 1000),
    Constant("link-efficiency", TPU, 900, 1000),
)


def settings_of(constants: Sequence[Constant], logs: Vector, known: Settings) -> Settings:
    settings = {profile: dict(parameters) for profile, parameters in known.items()}
    for constant, value in zip(constants, np.exp(logs), strict=True):
        for profile in constant.profiles:
            settings.setdefault(profile, {})[constant.parameter] = round(value)
    return settings


def fit(rows: Sequence[Row], among: Sequence[Constant], known: Settings) -> Settings:
    """Reweighted Gauss-Newton on logarithms, for the constants that affect these rows."""
    constants = [c for c in among if any(row.profile in c.profiles for row in rows)]
    guess, most = np.log([c.guess for c in constants]), np.log([c.most for c in constants])
    measured = np.log([row.seconds for row in rows])
    unit = np.eye(len(constants))

    def errors(logs: Vector) -> Vector:
        return np.asarray(np.log(predict(rows, settings_of(constants, logs, known))) - measured)

    logs = guess
    for _ in range(ROUNDS):
        here = errors(logs)
        slopes = np.transpose([(here - errors(logs - NUDGE * axis)) / NUDGE for axis in unit])
        step = np.zeros_like(logs)
        low, high = step - LONGEST_STEP, np.minimum(most - logs, LONGEST_STEP)
        for i in np.tile(range(len(logs)), 200):
            left = here + slopes @ step
            pull = slopes[:, i] / np.maximum(abs(left), SMALL_ERROR)
            gradient = pull @ left + 2 * STRAYING * (logs + step - guess)[i]
            curvature = pull @ slopes[:, i] + 2 * STRAYING
            step[i] = np.clip(step[i] - gradient / curvature, low[i], high[i])
        logs = logs + step
        if max(abs(step)) < NUDGE / 5:
            break
    return settings_of(constants, logs, known)


def header_text(settings: Settings) -> str:
    lines = [
        f"#define FITTED_{parameter.upper().replace('-', '_')} {{ "
        + ", ".join(str(settings[profile][parameter]) for profile in PROFILES)
        + " }"
        for parameter in settings[PROFILES[0]]
    ]
    before, _ = HEADER.read_text().split("#define FITTED_", 1)
    return before + "\n".join(lines) + "\n\n#endif\n"


def fit_all() -> Settings:
    """Fits single chips first. Token rates on a mesh are held out, to test the fit."""
    collectives = [row for row in read_rows("links.csv") if row.kind == "collective"]
    settings: Settings = {}
    for rows, constants in (read_rows(), CONSTANTS), (collectives, LINK_CONSTANTS):
        for family in GAUDI, TPU:
            settings = fit([row for row in rows if row.profile in family], constants, settings)
    return settings


if __name__ == "__main__":
    text = header_text(fit_all())
    HEADER.write_text(text)
    print(text, end="")
