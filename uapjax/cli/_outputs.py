"""What `predict` and `sample` write and print, for any kind of model."""

import dataclasses
import math
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import uapjax as ux

from . import _reading

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    Samples = np.ndarray | ux.spaces.Stored
    Rows = np.ndarray | slice
    Space = ux.spaces.Space[ux.spaces.Domain]

# Outputs larger than this many bytes are computed while they are written.
_MOST_HELD = 2**28


class Outputs(NamedTuple):
    """The arrays to write, the space of each, and their picture."""

    arrays: dict[str, "Samples"]
    spaces: dict[str, "Space"]
    figure: Callable[[], "Figure"]


def report(novelty: "ux.models.Novelty", bands: bool = False) -> None:
    if novelty.unusual.any():
        print(f"warning: {novelty.caution(bands)}", file=sys.stderr)


def shapes(out: Path, arrays: Mapping[str, "Samples"], spaces: Mapping[str, "Space"]) -> str:
    """The shapes of the arrays in an output, by name if there are several."""
    found = ux.io.written_shapes(out, arrays, spaces)
    if len(set(found.values())) > 1:
        return ", ".join(f"{name} of shape {shape}" for name, shape in found.items())
    names = f" for {', '.join(found)}" if len(found) > 1 else ""
    return f"shape {next(iter(found.values()))}{names}"


def bounds(word: str, spaces: Sequence["Space"]) -> dict[str, "Space"]:
    """The name and the space of a bound on each array of targets."""
    if len(spaces) == 1 and len(spaces[0].parts) == 1:
        return {word: spaces[0]}
    bounds = {}
    for space in spaces:
        name = ",".join(f"{word}_{part}" for part in space.parts)
        bounds[name] = _reading.rearranged(dataclasses.replace(space, name=name), columns=())
    return bounds


def computed(
    function: Callable[["Rows"], list["np.ndarray"]],
    inputs: Sequence["Samples"],
    spaces: Sequence["Space"],
    out: Path,
    steps: int = 1,
) -> list["Samples"]:
    """An array in each space, from sample numbers: now, or part by part if anything is large."""
    import numpy as np

    count, room = len(inputs[0]), shutil.disk_usage(out.resolve().parent).free
    size = 4 * count * steps * sum(math.prod(own.grid.shape) * own.channels for own in spaces)
    if size > room:
        raise ux.InputError(
            f"The output needs {size:,} bytes, past the limit of the {room:,} free on its disk; "
            "ask for a lower resolution or fewer steps, or use --limit."
        )
    if size <= _MOST_HELD and not any(isinstance(x, ux.spaces.Stored) for x in inputs):
        return list(function(slice(None)))
    # A part of small outputs may come from many large inputs, so those are read a few at a time.
    step = max(1, _MOST_HELD // 8 * count // sum(x.nbytes for x in inputs))

    def stored(output: int) -> ux.spaces.Stored:
        def read(rows: np.ndarray) -> np.ndarray:
            groups = np.split(rows, range(step, len(rows), step))
            return np.concatenate([function(group)[output] for group in groups])

        return ux.spaces.Stored(read, count)

    return [stored(output) for output in range(len(spaces))]
