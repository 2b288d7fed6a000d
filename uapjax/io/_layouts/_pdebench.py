"""The layouts of PDEBench."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ..._errors import InputError
from .._axes import shared_times
from .._entries import Contents, Coordinates, Entries, Entry, Index, Lazy


def pdebench(entries: Entries) -> Contents | None:
    """Fields of shape (samples, time, *grid) at cell centres, or a group for each sample."""
    groups = [name[:-5] for name in entries if name.endswith("/data") and name[:-5].isdecimal()]
    if groups and f"{groups[0]}/grid/x" in entries:
        field = functools.partial(_groups, entries, sorted(groups, key=int))
        return Contents({"data": field}, {"x": "data"}, "PDEBench")
    if set(entries) == {"velocity", "particles", "force", "t"}:
        return _incompressible_flow(entries)
    if "x-coordinate" not in entries:
        return None
    axes = _centres(entries, "{}-coordinate")
    times = entries["t-coordinate"]().whole() if "t-coordinate" in entries else None
    fields = {
        name: functools.partial(_field, entry, axes, None if "nu" in entries else times)
        for name, entry in entries.items()
        if not name.endswith("-coordinate")
    }
    defaults = {"x": "nu", "y": "tensor"} if "nu" in entries else {"x": ",".join(fields)}
    return Contents(fields, defaults, "PDEBench")


def _incompressible_flow(entries: Entries) -> Contents:
    """Fields with components last, and a force that is constant in time."""
    moving = ("velocity", "particles")
    fields = {name: functools.partial(_flow_field, entries[name], entries["t"]) for name in moving}
    fields["force"] = functools.partial(_flow_field, entries["force"], None)
    defaults = {"x": ",".join(moving)}
    return Contents(fields, defaults, "PDEBench", parameters=("force",), unlisted=entries)


def _flow_field(load: Callable[[], Entry], load_times: Callable[[], Entry] | None) -> Entry:
    """The file has no coordinates in space, so its cells are taken to fill the unit box."""
    entry, first = load(), 2 if load_times else 1
    coordinates = {
        axis: Coordinates((np.arange(size) + 0.5) / size, "centred")
        for axis, size in enumerate(entry.shape[first:-1], first)
    }
    if load_times:
        coordinates[1] = Coordinates(shared_times(load_times().whole()))
    time = load_times is not None
    return dataclasses.replace(
        entry, coordinates=coordinates, fixed=True, time=time, channels="last"
    )


def _centres(entries: Entries, pattern: str) -> list[Coordinates]:
    names = [pattern.format(letter) for letter in "xyz"]
    return [Coordinates(entries[name]().whole(), "centred") for name in names if name in entries]


def _field(load: Callable[[], Entry], axes: list[Coordinates], times: np.ndarray | None) -> Entry:
    entry = load()
    first = len(entry.shape) - len(axes)
    if first == 1 and times is not None and len(times) - entry.shape[0] in (0, 1):
        # The shock tubes are one trajectory each, with no axis for samples.
        entry, first = Entry(entry.whole()[None], original=entry), 2
    if first not in (1, 2):
        return entry
    coordinates, time = dict(enumerate(axes, first)), first == 2 and entry.shape[1] > 1
    if time and times is not None:
        coordinates[1] = Coordinates(times[: entry.shape[1]])  # the file has one too many
    return dataclasses.replace(entry, coordinates=coordinates, fixed=True, time=time)


def _groups(entries: Entries, groups: list[str]) -> Entry:
    first, grid = entries[f"{groups[0]}/data"]().stored, groups[0] + "/grid/{}"

    def read(index: Index) -> np.ndarray:
        samples = [entries[f"{group}/data"]().stored for group in groups[index[0]]]
        if any(sample.shape != first.shape for sample in samples):
            raise InputError(f"The groups' 'data' arrays are not all of shape {first.shape}.")
        return np.stack([sample[index[1:]] for sample in samples])

    axes = _centres(entries, grid)
    coordinates = dict(enumerate(axes, 2))
    if grid.format("t") in entries:
        coordinates[1] = Coordinates(entries[grid.format("t")]().whole()[: first.shape[0]])
    channels = "last" if len(first.shape) > 1 + len(axes) else None
    stored = Lazy((len(groups), *first.shape), first.dtype, read)
    return Entry(stored, coordinates=coordinates, fixed=True, time=True, channels=channels)
