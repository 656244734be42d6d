# SPDX-License-Identifier: MIT
"""Times the launches on stdin, on the timing-only chip that ACCEL_SIM describes.

It is a program of its own because a process has one set of simulated chips.
"""

import json
import sys
from typing import Any

from .library import NULL, AccelError, Binding, fetch, launch, lib, mesh_of

ALIGNMENT = 256


def time_launch(device: Any, stream: Any, job: dict[str, Any]) -> dict[str, float]:
    def spent() -> list[int]:
        lib.stream_synchronize(stream, lib.FOREVER)
        return [fetch(lib.stream_get_counter, stream, n) for n in (b"modelled_ps", b"modelled_nj")]

    text = job["graph"].encode()
    graph = fetch(lib.graph_from_text, text, len(text), b"a graph of the step")
    recipe = fetch(lib.graph_compile, graph, device, NULL)
    offsets = [0]
    for size in job["sizes"]:
        offsets.append(offsets[-1] + -(-size // ALIGNMENT) * ALIGNMENT)
    buffer = fetch(lib.buffer_create, device, lib.MEMORY_HBM, offsets.pop())
    before = spent()
    launch(recipe, stream, [Binding(buffer, offset) for offset in offsets], job["symbols"])
    after = spent()
    lib.buffer_destroy(buffer)
    lib.recipe_destroy(recipe)
    lib.graph_destroy(graph)
    return {"seconds": (after[0] - before[0]) / 1e12, "joules": (after[1] - before[1]) / 1e9}


def main() -> None:
    request = json.load(sys.stdin)
    try:
        device = fetch(lib.device_open, 0)
        comm = fetch(lib.comm_create, device, mesh_of(request["chips"]), NULL)
        stream = lib.comm_stream(comm)
        json.dump([time_launch(device, stream, job) for job in request["launches"]], sys.stdout)
    except AccelError as error:
        sys.exit(str(error).removeprefix("ACCEL_SIM: "))


if __name__ == "__main__":
    main()
