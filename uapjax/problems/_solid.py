"""Heat conduction through a hollow solid, whose two surfaces are random.

The nodes lie on rays from the origin, in layers from the cavity out to the surface.
"""

import numpy as np
import scipy
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import require_memory
from .._random import host_generator
from ._simulations import Simulations

# The heat that leaves a unit of the outer surface, for each degree of its temperature.
_COOLING = 4.0
# The degree and the order of each spherical harmonic in a surface.
_HARMONICS = np.array([(n, m) for n in range(5) for m in range(-n, n + 1)])
# The cavity's radius and the outer one: their middle values, and how far each may differ from that.
_RADII = np.array([[0.45], [1.0]])
_SWINGS = np.array([[0.2], [0.25]])
_LEAST_RESOLUTION = 8
# Bytes for each node: of a sample that is kept, and of one solve.
_PER_NODE = 16
_PER_SOLVED_NODE = 12_000


def solid(samples: int, resolution: int = 32, *, key: PRNGKeyArray) -> Simulations:
    """The `temperature` in random hollow solids, and the `heat_flow` through each.

    See `solve_solid` and `solid_radii`. There are `resolution`/4 layers of `resolution`²/4 nodes;
    32 makes 2048 nodes. A key gives the same shapes at every resolution, and more samples extend
    the same sequence.
    """
    require_counts(samples=samples)
    rays, layers = _counts(resolution)
    nodes = rays * layers
    size = nodes * (_PER_NODE * int(samples) + _PER_SOLVED_NODE)
    require_memory(size, f"{samples} solids of {nodes:,} nodes", "ask for fewer")
    deviations = 1 / (1 + (_HARMONICS[:, 0] / 2) ** 2)
    coefficients = host_generator(key).normal(0, deviations, (samples, 2, len(_HARMONICS)))
    points = np.empty((samples, nodes, 3), np.float32)
    temperature, flow = np.empty((samples, nodes), np.float32), np.empty(samples, np.float32)
    for i, shape in enumerate(coefficients):
        radii = solid_radii(shape, resolution)
        points[i] = solid_points(radii)
        temperature[i], flow[i] = solve_solid(radii)
    targets = {"temperature": temperature, "heat_flow": flow}
    return Simulations(points, solid_cells(resolution), targets, coefficients)


def solid_radii(
    coefficients: Float[np.ndarray | Array, "surfaces harmonics"], resolution: int = 32
) -> Float[np.ndarray | Array, "2 rays"]:
    """The radii of the cavity and of the outer surface, from 25 coefficients each.

    They are 0.45 + 0.2 tanh f and 1 + 0.25 tanh g, where f and g are sums of the real spherical
    harmonics up to degree 4. JAX can differentiate them.
    """
    if coefficients.shape != (2, len(_HARMONICS)):
        raise InputError(
            f"A solid's coefficients have shape {(2, len(_HARMONICS))}, not {coefficients.shape}."
        )
    x, y, z = _directions(_counts(resolution)[0]).T
    degree, order = _HARMONICS.T[..., None]
    harmonics = scipy.special.sph_harm_y(degree, np.abs(order), np.arccos(z), np.arctan2(y, x))
    real = np.where(order < 0, harmonics.imag, harmonics.real) * np.where(order == 0, 1, 2**0.5)
    series = coefficients @ real
    return _RADII + _SWINGS * series.__array_namespace__().tanh(series)


def solid_points(
    radii: Float[np.ndarray | Array, "surfaces rays"],
) -> Float[np.ndarray | Array, "nodes 3"]:
    """The nodes between two surfaces, starting with the cavity's. JAX can differentiate them."""
    rays, layers = _counts(_resolution(radii))
    outwards = np.linspace(0, 1, layers)[:, None]
    distances = radii[:1] + outwards * (radii[1:] - radii[:1])
    return (distances[..., None] * _directions(rays)[None]).reshape(-1, 3)


def solid_cells(resolution: int = 32) -> Int[np.ndarray, "cells 4"]:
    """The tetrahedra that join `solid_points`, each with a positive volume."""
    rays, layers = _counts(resolution)
    # With sorted corners, neighbouring prisms cut the side that they share along the same diagonal.
    triangles = np.sort(_triangles(rays), axis=-1)
    prisms = np.hstack([triangles, triangles + rays])
    layer = prisms[:, [[0, 1, 2, 5], [0, 1, 5, 4], [0, 3, 4, 5]]]
    inside_out = np.linalg.det(_directions(rays)[triangles]) < 0
    layer[inside_out] = layer[inside_out][..., [1, 0, 2, 3]]
    return np.concatenate([layer.reshape(-1, 4) + i * rays for i in range(layers - 1)])


def solve_solid(
    radii: Float[np.ndarray | Array, "surfaces rays"],
) -> tuple[Float[np.ndarray, " nodes"], float]:
    """The temperature at `solid_points(radii)` and the heat flow, by linear elements.

    ΔT = 0 within the solid, T = 1 in the cavity, and the outer surface cools by −∂T/∂n = 4T.
    """
    from ._skfem import poisson, skfem

    radii = np.asarray(radii, float)
    points, cells = np.asarray(solid_points(radii)), solid_cells(_resolution(radii))
    if not np.all((radii[0] > 0) & (radii[0] < radii[1]) & np.isfinite(radii[1])):
        raise InputError("The cavity's radii, which come first, must lie between 0 and the outer.")
    rays = radii.shape[1]
    mesh = skfem.MeshTet(points.T.copy(), cells.T.copy())
    matrix = poisson.laplace.assemble(skfem.Basis(mesh, skfem.ElementTetP1(), intorder=1))
    surface = _triangles(rays) + len(points) - rays
    a, b, c = points[surface.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=-1) / 2
    cooling = _COOLING * np.bincount(surface.ravel(), areas.repeat(3) / 3)
    matrix = matrix + scipy.sparse.diags_array(cooling)
    hot = np.ones(len(points))
    system = skfem.condense(matrix, np.zeros(len(points)), hot, D=np.arange(rays))
    temperature = np.asarray(skfem.solve(*system, solver=skfem.solver_iter_pcg(rtol=1e-9)))
    return temperature, float(cooling @ temperature)


def _counts(resolution: int) -> tuple[int, int]:
    """The number of rays and of layers."""
    require_counts(resolution=resolution)
    if resolution < _LEAST_RESOLUTION:
        raise InputError(f"A solid takes a resolution from {_LEAST_RESOLUTION}, not {resolution}.")
    return resolution**2 // 4, resolution // 4


def _resolution(radii: np.ndarray | Array) -> int:
    resolution = round(2 * radii.shape[1] ** 0.5)
    if radii.shape != (2, resolution**2 // 4):
        raise InputError(
            f"A solid's radii have shape (2, resolution² // 4), as those of `solid_radii` do, "
            f"not {radii.shape}."
        )
    return resolution


def _directions(rays: int) -> np.ndarray:
    """Unit vectors on a Fibonacci spiral, which spreads them evenly."""
    z = 1 - (2 * np.arange(rays) + 1) / rays
    angles = np.pi * (3 - 5**0.5) * np.arange(rays)
    return np.stack([np.sqrt(1 - z**2) * np.cos(angles), np.sqrt(1 - z**2) * np.sin(angles), z], -1)


def _triangles(rays: int) -> np.ndarray:
    return scipy.spatial.ConvexHull(_directions(rays)).simplices
