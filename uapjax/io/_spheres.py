"""The axes of a sphere, from a file's coordinates, the options, and the sphere that a model has."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from ..spaces import Axis, Latitudes, Space, Sphere
from ..spaces._sphere import latitudes_named, longitudes_at
from ._entries import Coordinates, Entry
from ._request import Request


def asks_for_sphere(request: Request) -> bool:
    """Whether the options or the model say that functions of two variables are on a sphere."""
    grid = request.like.grid if request.like else request.grid
    return isinstance(grid, Sphere) or any(map(latitudes_named, request.layouts))


def on_sphere_of(request: Request, lender: Space) -> Request:
    """For an array on another's grid. If that is a sphere, its latitudes must fall too."""
    if isinstance(lender.grid, Sphere):
        return dataclasses.replace(request, grid=lender.grid)
    return request


def is_on_sphere(request: Request, coordinates: Sequence[Coordinates | None]) -> bool:
    """For an array with these coordinates of its grid. Numbers and curves are not."""
    if len(coordinates) < 2:
        return False
    is_open = not (request.like or request.layouts or request.grid)
    is_stated = coordinates[0] is not None and coordinates[0].layout == "sphere"
    return asks_for_sphere(request) or (is_open and is_stated)


def covers_globe(entry: Entry) -> bool:
    """Whether two of its coordinates are those of a sphere, though the file does not say so."""
    lines = [own.points for own in entry.coordinates.values() if own.layout != "sphere"]
    lines = [points for points in lines if points.dtype.kind in "iuf"]
    for latitudes, longitudes in itertools.permutations(lines, 2):
        with contextlib.suppress(InputError):
            Sphere.at(np.sort(latitudes)[::-1], np.sort(longitudes))
            return True
    return False


def sphere_axis(
    request: Request, number: int, size: int, t: np.ndarray | None, stride: int, name: str
) -> Axis:
    """Axis 0, of latitudes, or axis 1. Any coordinates `t` run in the sphere's direction."""
    if t is None:
        known = _assumed(request).axes[number]
        if (request.like or request.grid) and len(range(0, size, stride)) == known.size:
            return known
        t = known.resized(size).points
    try:
        return longitudes_at(t[::stride]) if number else Latitudes.at(t[::stride])
    except InputError as error:
        strided = f" with a stride of {stride}" if stride > 1 else ""
        raise InputError(f"For {name!r} in {request.file.path}{strided}: {error}") from None


def _assumed(request: Request) -> Sphere:
    """A sphere with the layout that an array without coordinates has."""
    grid = request.like.grid if request.like else request.grid
    if isinstance(grid, Sphere):
        return grid
    layouts = filter(None, map(latitudes_named, request.layouts))
    return Sphere(3, 2, layout=next(layouts, "centred"))
