"""What to read on meshes: the names that are given, over those that a model remembers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, require_kind
from ...spaces import Arrangement, Domain, Geometry, Nodes, Side, Space
from .._entries import Ids
from .._request import OPTIONS, arranged, sample_axes

MESH_OPTIONS = ("points", "cells", "weights", "target_points", "features")
POINTS, TARGET_POINTS = "points", "target_points"


@dataclasses.dataclass(frozen=True)
class Keys:
    """The arrays or columns to read. `inputs` and `targets` are None until a file settles them."""

    inputs: tuple[str, ...] | None
    targets: tuple[str, ...] | None
    points: tuple[str, ...]
    cells: str
    weights: str
    target_points: tuple[str, ...]
    features: tuple[str, ...] | None
    arrangement: Arrangement
    stated: Mapping[str, Any]
    """The options that were given, and not remembered."""
    known: Mapping[str, Space[Domain]]
    """A model's space for each key of `inputs` and `targets`."""
    mesh: Space[Nodes] | None
    queries: Space[Nodes] | None
    """A model's spaces of nodes and of target points."""

    @property
    def quantities(self) -> tuple[str, ...]:
        return (*(self.inputs or ()), *(self.targets or ()))

    @property
    def groups(self) -> tuple[str, ...]:
        return self.arrangement.group if self.stated.get("group") else ()

    @property
    def ends(self) -> tuple[str, ...]:
        return sample_axes(self.stated)


class Batch(NamedTuple):
    """The samples in one file. A field has a row for each node; other values have no such axis."""

    path: str
    meshes: list[Geometry]
    queries: list[Geometry]
    values: dict[str, list[np.ndarray]]
    fields: frozenset[str]
    """The keys of the `values` that lie on nodes or on target points."""
    ends: Mapping[str, str]
    """The sample axis of each array."""
    ids: Ids
    labels: Ids
    """The values of the keys that make groups."""


def keys_for(
    input: str | None,
    target: str | None,
    likes: Sequence[Side | None],
    options: Mapping[str, Any],
) -> Keys:
    """`likes` has a model's domain, or None; and the same for its codomain, if targets are read."""
    stated = {name: value for name, value in options.items() if value is not None}
    for name in ("stride", "coordinates", "time_axis", "parameters"):
        if name in stated:
            raise InputError(f"Meshes take no --{name.replace('_', '-')}; leave that out.")
    mesh, queries = _geometries(likes[0])
    first = mesh or queries
    remembered = first.arrangement if first else Arrangement()
    points = names_in(stated, "points") or _points_of(mesh)
    target_points = names_in(stated, "target_points") or _points_of(queries)
    if likes[0] and (bool(points), bool(target_points)) != (bool(mesh), bool(queries)):
        raise InputError(
            f"The model's input is {likes[0].describe(None, None)}; give --points and "
            "--target-points only if it was trained with them."
        )
    features = features_in(stated.get("features"))
    if mesh and features is not None and set(features) != set(mesh.grid.features):
        raise InputError("The model has its own features; leave out --features.")
    features = mesh.grid.features if mesh else features
    cells, weights = (",".join(names_in(stated, name)) for name in ("cells", "weights"))
    if not (cells or weights):
        cells, weights = remembered.cells, remembered.weights
    elif features:
        cells = cells or remembered.cells
    geometry = (*points, *target_points)
    inputs, known = _quantities(input, "input", likes[0], geometry)
    targets, more = _quantities(target, "target", likes[1], ()) if likes[1:] else ((), {})
    return Keys(
        inputs,
        targets,
        points,
        cells,
        weights,
        target_points,
        features,
        arranged(remembered, {name: stated.get(name) for name in OPTIONS}),
        stated,
        known | more,
        mesh,
        queries,
    )


def names_in(options: Mapping[str, Any], option: str) -> tuple[str, ...]:
    given = options.get(option) or ()
    require_kind(option, given, str | list | tuple, "names with commas")
    return tuple(
        str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)
    )


def features_in(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Parse mesh features such as "distance,normal" or "none". None keeps the default features."""
    if given is None:
        return None
    return tuple(name for name in names_in({"features": given}, "features") if name != "none")


def has_geometry(domain: Side | None) -> bool:
    """Whether a model's meshes are more than the first columns of an array."""
    mesh, queries = _geometries(domain)
    is_more = mesh and (mesh.arrangement.points or mesh.grid.geometry_channels > mesh.mesh)
    return bool(queries or is_more)


def _geometries(domain: Side | None) -> tuple[Space[Nodes] | None, Space[Nodes] | None]:
    found: dict[bool, Any] = {}
    for space in domain.factors if domain else ():
        if isinstance(space.grid, Nodes):
            found.setdefault(space.grid.queries, space)
    return found.get(False), found.get(True)


def _points_of(space: Space[Nodes] | None) -> tuple[str, ...]:
    return (space.arrangement.points or (space.name,)) if space else ()


def _quantities(
    given: str | None, option: str, like: Side | None, geometry: Sequence[str]
) -> tuple[tuple[str, ...] | None, dict[str, Space[Domain]]]:
    """A model's own names may come in any order; others stand for them in theirs."""
    keys = tuple(key for key in names_in({option: given}, option) if key not in geometry)
    if like is None:
        return (keys if given else None), {}
    factors = [space for space in like.factors if not space.geometry]
    spaces = {name: space.part(name) for space in factors for name in space.parts}
    if not given or set(keys) == set(spaces):
        return tuple(spaces), spaces
    own = {key.casefold(): key for key in keys}
    if sorted(own) == sorted(name.casefold() for name in spaces):
        keys = tuple(own[name.casefold()] for name in spaces)
    if len(keys) != len(spaces):
        raise InputError(
            f"Beside its mesh, the model has {len(spaces)} {option}s ({', '.join(spaces)}), but "
            f"{given!r} names {len(keys)}. Name one for each, in order."
        )
    return keys, dict(zip(keys, spaces.values(), strict=True))
