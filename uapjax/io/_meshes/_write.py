"""Writing a model's outputs onto the meshes that its inputs came from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ..._host import Samples
from ...spaces import Domain, Side, Space
from .._files import PathLike, check_output
from .._names import by_name
from ._mesh_file import WRITTEN_MESHES, write_mesh_file


def write_meshes(
    paths: Sequence[PathLike],
    sources: Sequence[PathLike],
    arrays: Mapping[str, Samples],
    spaces: Mapping[str, Space[Domain]],
) -> None:
    """Write sample i of the `arrays` to `paths[i]`, on the mesh from the file `sources[i]`.

    Fields become point data. Numbers become field data, which only VTK's formats can hold. Each
    path must have the same extension as its source, or ".vtu".
    """
    arrays, spaces = by_name(arrays, spaces)
    for name, space in spaces.items():
        if space.complex or (space.grid.ndim and not space.mesh):
            raise InputError(f"A mesh file cannot hold {name!r} ({space}); write .npz.")
    for i, (path, source) in enumerate(zip(map(Path, paths), map(Path, sources), strict=True)):
        suffixes = {".vtu"} | {source.suffix.lower()} & set(WRITTEN_MESHES)
        check_output(path, source, suffixes=sorted(suffixes))
        sample = {name: np.asarray(own[i : i + 1])[0] for name, own in arrays.items()}
        fields = {name: own for name, own in sample.items() if spaces[name].mesh}
        fields = {name: u.reshape(len(u), -1) if u.ndim > 2 else u for name, u in fields.items()}
        numbers = {name: own for name, own in sample.items() if name not in fields}
        write_mesh_file(path, source, fields, numbers)


def coordinates_of(
    domain: Side, inputs: object, space: Space[Domain]
) -> tuple[dict[str, Samples], dict[str, Space[Domain]]]:
    """The coordinates of a target on a mesh, as extra columns for a table of predictions.

    `space` is the target's, and `inputs` belong to a model with this `domain`. The result is the
    arrays and their spaces, by name, for `write`. Both are empty if there are no such points.
    """
    for own, samples in reversed(list(zip(domain.factors, domain.take(inputs), strict=True))):
        if space.mesh and own.geometry and own.arrangement.points:
            name = ",".join(own.arrangement.points) if own.arrangement.points[1:] else own.name
            points = Space(space.grid, own.mesh, "last", name, geometry=True)
            return {name: samples[:][..., : own.mesh]}, {name: points}
    return {}, {}
