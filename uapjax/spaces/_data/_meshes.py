"""Samples that each have their own nodes, as padded arrays."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ..._errors import InputError, SampleError
from ..._host import Samples, Stored, as_numbers
from ..._types import Indexed, SupportsArray
from .._geometry import Geometry, check_features
from .._mesh import Domain, Nodes
from .._quadrature import lattice_size
from ._arguments import by_name, check_names
from ._fills import blanked, stated_fills
from ._layout import ChannelAxes, Layouts, entries, spaces_of
from ._scaling import Scaling
from ._space import Space

Arrays = list[tuple[Space[Domain], np.ndarray]]

# Up to this many values that are not on the nodes are plain numbers, however smoothly they vary.
_NUMBERS = 8
# A normal's component counts as varying by at least this much, since less may be rounding.
_LEAST_TILT = 0.05


class Stated(NamedTuple):
    """What was said of one side's quantities that are not on the nodes, as for `Pairs`."""

    grid: Layouts
    channels: ChannelAxes
    gaps: bool | None


class MeshOptions(NamedTuple):
    """The quantities of `Pairs.of_meshes` by name, and the options that concern them."""

    inputs: Mapping[str, Any]
    targets: Mapping[str, Indexed]
    stated: tuple[Stated, Stated]
    fills: tuple[float, ...] | None
    scale: str | Mapping[str, str] | None

    @classmethod
    def split(cls, x: object, y: object, options: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """These, checked; and the other options, which concern whole samples."""
        rest = dict(options)
        for name in ("embedding", "codebook", "outside"):
            if rest.pop(name, None) is not None:
                raise InputError(f"Pairs on meshes take no `{name}`; leave it out.")
        names, scale = rest.pop("names", ("x", "y")), rest.pop("scale", None)
        inputs, targets = by_name(x, names[0]), by_name(y, names[1])
        fills, gaps = stated_fills(rest.pop("fill", None)), rest.pop("gaps", None)
        grid, target_grid = rest.pop("grid", None), rest.pop("target_grid", None)
        of_inputs = Stated(grid, rest.pop("input_channels", None), gaps)
        of_targets = Stated(target_grid or grid, rest.pop("target_channels", None), gaps)
        check_names(grid, "grid", [*inputs, *targets])
        check_names(target_grid, "target_grid", [*targets])
        check_names(of_inputs.channels, "input_channels", [*inputs])
        check_names(of_targets.channels, "target_channels", [*targets])
        return cls(inputs, targets, (of_inputs, of_targets), fills, scale), rest


class MeshScan(NamedTuple):
    """What a pass over all the samples' meshes finds."""

    shared: dict[int, bool]
    """For each input that is a geometry, by its number: whether all samples have its nodes."""
    complete: bool
    """No input on nodes has NaN, for a gap or as padding."""

    @classmethod
    def of(cls, inputs: Sequence[tuple[Space[Domain], Samples]]) -> Self:
        shared = {}
        for i, (space, samples) in enumerate(inputs):
            if space.geometry:
                points = samples[:][..., : space.mesh]
                shared[i] = all(np.array_equal(own, points[0]) for own in points)
        on_nodes = (own for space, samples in inputs if space.mesh for own in samples[:])
        return cls(shared, not any(np.isnan(own).any() for own in on_nodes))

    @property
    def holds_for_subsets(self) -> bool:
        return self.complete and all(self.shared.values())


class Placed(NamedTuple):
    """The meshes of all samples: their domain, their geometry, and the rows that each came with."""

    nodes: Nodes
    array: Float[np.ndarray, "samples nodes channels"]
    lengths: Int[np.ndarray, " samples"]

    @classmethod
    def of(cls, nodes: Nodes, samples: Indexed | Geometry, name: str, count: int) -> Self:
        """One `Geometry` serves all `count` samples."""
        array, lengths = nodes.stack(samples, name)[:], _lengths(samples)
        if isinstance(samples, Geometry):
            array, lengths = (np.broadcast_to(a, (count, *a.shape[1:])) for a in (array, lengths))
        return cls(nodes.resized(len(array[0])), array, lengths)

    @property
    def absent(self) -> Bool[np.ndarray, "samples nodes"]:
        return ~np.asarray(self.nodes.present(self.array))

    def holds(self, samples: Indexed) -> bool:
        """Whether these have a row for each node, with any further rows as NaN."""
        own = _lengths(samples)
        if len(own) != len(self.lengths):
            return False
        if not own.any():  # a number for each sample is a value at its point, if it has but one
            return self.nodes.count == 1
        counts = self.nodes.count - self.absent[:, ::-1].argmin(axis=1)
        spare = np.flatnonzero((own != self.lengths) & (own != counts))
        is_padded = lambda i: own[i] > counts[i] and np.isnan(samples[i][counts[i] :]).all()
        return all(map(is_padded, spare))

    def values(self, samples: Indexed, name: str) -> Float[np.ndarray, "samples nodes channels"]:
        """Samples that it `holds`, padded as the nodes are."""
        samples = samples if np.ndim(samples[0]) else np.reshape(samples[:], (-1, 1))
        array = self.nodes.stack(samples, name)[:][:, : self.nodes.count]
        if spare := self.nodes.count - array.shape[1]:
            array = np.pad(array, [(0, 0), (0, spare), (0, 0)], constant_values=np.nan)
        absent = self.absent
        return np.where(absent[..., None], np.nan, array) if absent.any() else array

    def refusal(self, samples: Indexed, name: str) -> InputError:
        own = _lengths(samples)
        if len(own) != len(self.lengths):
            return InputError(f"{name!r} has {len(own)} samples, for {len(self.lengths)} meshes.")
        i = int(np.argmax(own != self.lengths))
        return SampleError(
            f"Each sample of {name!r} needs a row for each node, or a few plain numbers. Sample "
            f"{i} has {own[i]} rows for {self.lengths[i]} nodes. A function on a grid needs its "
            "`grid`, by name.",
            i,
        )


def on_nodes(
    options: MeshOptions,
    ndim: int | None,
    target_points: str | None,
    features: Sequence[str] | None,
) -> tuple[Arrays, Arrays]:
    """The space and the array of each quantity. Those with a row for each node are on the nodes."""
    inputs, targets, stated, fills, _ = options
    check_features(features or ())
    if target_points is not None and target_points not in inputs:
        raise InputError(f"`target_points` must name one of the inputs: {', '.join(inputs)}.")
    inputs, targets = ({k: _indexed(u, k) for k, u in side.items()} for side in (inputs, targets))
    first, meshes = next(iter(inputs)), {}
    count = max(len(_lengths(samples)) for samples in (*inputs.values(), *targets.values()))
    if first != target_points and (ndim is not None or _is_geometry(inputs[first])):
        meshes[first] = _meshes(inputs[first], first, ndim, features, count, fills)
    elif target_points is None or features:
        raise InputError(f"Give {first!r} as `ux.Geometry`, or its number of coordinates, `ndim`.")
    if target_points is not None:
        meshes[target_points] = _queries(inputs[target_points], target_points, count)
    source = None if first == target_points else meshes.get(first)

    def quantity(name: str, samples: Any, mesh: Placed | None, is_input: bool) -> tuple:
        if is_input and name in meshes:
            nodes, array, _ = meshes[name]
            space = Space(nodes, array.shape[-1], "last", name, gaps=True, geometry=True)
            return space, array
        if _is_geometry(samples):
            raise InputError(f"{name!r} is a mesh: make it the first input, or `target_points`.")
        said = stated[0] if is_input else stated[1]
        has_grid = isinstance(said.grid, Mapping) and said.grid.get(name) is not None
        if mesh is not None and not has_grid and mesh.holds(samples):
            space, array = _on_mesh(name, samples, mesh)
        else:
            space, array = _off_mesh(name, samples, None if has_grid else mesh, said)
        return space, blanked(array, fills) if fills else array

    given = [quantity(*item, source, True) for item in inputs.items()]
    wanted = [quantity(*item, meshes[target_points or first], False) for item in targets.items()]
    if target_points and not any(space.mesh for space, _ in wanted):
        raise InputError(
            f"No target has a row for each of the {meshes[target_points].nodes}. One point in "
            "each sample has the shape (samples, 1, dimensions)."
        )
    return given, wanted


def _indexed(samples: Any, name: str) -> Any:
    """With one sample for each index, which a table of pandas does not have."""
    if np.isscalar(samples):
        raise InputError(f"{name!r} is one value; give a list, with one for each sample.")
    is_foreign = isinstance(samples, SupportsArray) and not isinstance(samples, Stored)
    return np.asanyarray(samples) if is_foreign else samples


def _is_geometry(samples: Any) -> bool:
    is_list = isinstance(samples, list | tuple | np.ndarray) and len(samples)
    return isinstance(samples[0] if is_list else samples, Geometry)


def _lengths(samples: Indexed | Geometry) -> Int[np.ndarray, " samples"]:
    if isinstance(samples, np.ndarray) and samples.dtype != object:
        return np.full(len(samples), samples.shape[1] if samples.ndim > 1 else 0)
    items = [samples] if isinstance(samples, Geometry) else iter(samples)
    rows = (item.points if isinstance(item, Geometry) else item for item in items)
    return np.array([len(own) if np.ndim(own) else 0 for own in rows], int)


def _meshes(
    samples: Any,
    name: str,
    ndim: int | None,
    features: Sequence[str] | None,
    count: int,
    fills: tuple[float, ...] | None,
) -> Placed:
    weighted, lengths = False, _lengths(samples)
    if _is_geometry(samples):
        geometries = [samples] if isinstance(samples, Geometry) else samples
        if not all(isinstance(own, Geometry) for own in geometries):
            raise InputError(f"Either every sample of {name!r} is a `Geometry`, or none is.")
        ndim = geometries[0].points.shape[1] if ndim is None else ndim
        weighted = any(own.cells is not None or own.weights is not None for own in geometries)
        features = geometries[0].usual_features if features is None else features
    elif features:
        raise InputError("Features need cells: give the meshes as `ux.Geometry(points, cells)`.")
    if not ndim or not lengths.size or not lengths.all():
        raise InputError(f"The first input needs a row for each node, with {ndim} coordinates.")
    lattice = 0 if weighted else lattice_size(int(np.median(lengths)), max(ndim, 1))
    placed = Placed.of(
        Nodes(1, ndim, lattice, weighted, tuple(features or ())), samples, name, count
    )
    if placed.array.shape[-1] < ndim or placed.array.dtype.kind == "c":
        raise InputError(f"The first input needs a row for each node, with {ndim} coordinates.")
    placed = placed._replace(array=blanked(placed.array, fills)) if fills else placed
    return placed._replace(array=placed.values(placed.array, name))


def _queries(samples: Any, name: str, count: int) -> Placed:
    first = samples if isinstance(samples, Geometry) else samples[0]
    shape = np.shape(first.points if isinstance(first, Geometry) else first)
    if not shape:
        raise InputError(f"Each sample of {name!r} needs a row for each target point.")
    dimensions = shape[1] if len(shape) > 1 else 1
    return Placed.of(Nodes(1, dimensions, queries=True), samples, name, count)


def _on_mesh(name: str, samples: Indexed, mesh: Placed) -> tuple[Space[Domain], np.ndarray]:
    array, has_channels = mesh.values(samples, name), np.ndim(samples[0]) > 1
    array, axis = (array, "last") if has_channels else (array[..., 0], None)
    space = Space.of((2, *array.shape[2:]), axis, name, True, array.dtype.kind == "c")
    if np.ndim(samples[0]) > 2:
        block = np.shape(samples[0])[1:]
        space, array = dataclasses.replace(space, block=block), _unfolded(array, block)
    return space.on(mesh.nodes), array


def _unfolded(array: np.ndarray, block: tuple[int, ...]) -> np.ndarray:
    """(samples, nodes, channels) with a tensor for the channels, if it has as many entries."""
    fits = block and array.shape[-1] == math.prod(block)
    return array.reshape(*array.shape[:2], *block) if fits else array


def _off_mesh(
    name: str, samples: Indexed, mesh: Placed | None, said: Stated
) -> tuple[Space[Domain], np.ndarray]:
    """Beside a mesh, anything nearly as long is more likely a mistake than a function."""
    own = _lengths(samples)
    if mesh is not None:
        is_short = len(set(own)) == 1 and own[0] < max(mesh.lengths.min() / 2, 1)
        if len(own) != len(mesh.lengths) or not is_short:
            raise mesh.refusal(samples, name)
    array = as_numbers(samples, name)[:]
    if mesh is not None and array.ndim > 2 and array.shape[-1] == mesh.nodes.count:
        raise InputError(
            f"{name!r} has shape {array.shape}, with the nodes last. Move them to the second axis: "
            "(samples, nodes, channels). A function on a grid needs its `grid`, by name."
        )
    layout = said.grid.get(name) if isinstance(said.grid, Mapping) else said.grid
    axis = said.channels.get(name) if isinstance(said.channels, Mapping) else said.channels
    if array.ndim <= 2 and array[0].size <= _NUMBERS and layout is None:
        is_complex = array.dtype.kind == "c"
        return Space.of(array.shape[1:], "last", name, bool(said.gaps), is_complex), array
    given = entries({name: array}, axis, layout, own=True)
    return spaces_of(given, said.gaps, named=True, guess=True)[0], array


def stacked(spaces: Sequence[Space[Domain]], given: Sequence[Any]) -> list[Samples]:
    """New samples of a model's inputs as arrays; those on one mesh are padded alike."""
    meshes, arrays = {}, []
    if any(space.mesh for space in spaces):
        given = [_indexed(u, space.name) for space, u in zip(spaces, given, strict=True)]
    for space, samples in zip(spaces, given, strict=True):
        if not isinstance(space.grid, Nodes):
            arrays.append(space.grid.stack(samples, space.name))
        elif space.grid not in meshes:
            count = max(len(_lengths(own)) for own in given)
            meshes[space.grid] = Placed.of(space.grid, samples, space.name, count)
            arrays.append(meshes[space.grid].array)
        elif meshes[space.grid].holds(samples):
            array = meshes[space.grid].values(samples, space.name)
            is_plain = space.channel_axis is None and array.shape[-1] == 1
            arrays.append(array[..., 0] if is_plain else _unfolded(array, space.block))
        else:
            raise meshes[space.grid].refusal(samples, space.name)
    return arrays


def node_weights(
    inputs: Sequence[tuple[Space[Domain], Samples]], domain: Domain
) -> Float[np.ndarray, "samples nodes"] | None:
    """Those that came with the samples of this domain, if any did; zero for padding."""
    for space, samples in inputs:
        if space.weighted and space.grid == domain:
            return np.nan_to_num(samples[:][..., space.mesh])
    return None


def geometric_scalings(
    inputs: Sequence[tuple[Space[Domain], Samples]], scalings: Sequence[Scaling]
) -> list[Scaling]:
    """The inputs' scalings, with weights in units of the mean volume, and with one scaling for the
    coordinates of nodes and target points that lie in one space."""
    found = [np.array([own.mean, own.deviation]) for own in scalings]
    places = [i for i, (space, _) in enumerate(inputs) if space.geometry]
    for i in places:
        nodes = inputs[i][0].grid
        if isinstance(nodes, Nodes) and (weights := node_weights(inputs, nodes)) is not None:
            found[i][:, nodes.dimensions] = 0, weights.sum(dtype=float) / len(weights)
            normal = nodes.feature_channels.get("normal", [])
            found[i][1, normal] = np.maximum(found[i][1, normal], _LEAST_TILT)
    if len(places) == 2 and (ndim := inputs[places[0]][0].mesh) == inputs[places[1]][0].mesh:
        means, deviations = np.stack([found[i][:, :ndim] for i in places], axis=1)
        deviation = np.sqrt(np.mean(deviations**2, axis=0) + means.var(axis=0))
        for i in places:
            found[i][:, :ndim] = means.mean(axis=0), deviation
    return [
        dataclasses.replace(own, mean=tuple(mean), deviation=tuple(deviation))
        for own, (mean, deviation) in zip(scalings, map(np.ndarray.tolist, found), strict=True)
    ]


def equally_weighted(space: Space[Domain]) -> Space[Domain]:
    grid = space.grid
    return space.on(dataclasses.replace(grid, lattice=0)) if isinstance(grid, Nodes) else space
