"""A square plate in tension, with a random void at its centre.

The nodes lie on rays from the centre, in rings from the void out to the plate's edge.
"""

import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import require_memory
from .._random import host_generator
from ._simulations import Simulations

_POISSON_RATIO = 0.3
_MODES = 8
# With a multiple of this many rays, the plate's corners are nodes.
_OCTANTS = 8
_RINGS_PER_RAY = 0.15
# The rings crowd towards the void, where the stress varies most, by this power.
_GRADING = 1.3
_TOLERANCE = 1e-9
# Bytes for each node: of a sample that is kept, and of one solve.
_PER_NODE = 12
_PER_SOLVED_NODE = 8000


def plate(samples: int, resolution: int = 80, *, key: PRNGKeyArray) -> Simulations:
    """The von Mises `stress` in plates with random voids. See `solve_plate` and `void_radii`.

    `resolution` counts the nodes around the void, and is a multiple of 8; 80 makes 960 nodes. A key
    gives the same voids at every resolution, and more samples extend the same sequence.
    """
    require_counts(samples=samples)
    nodes = _rings(resolution) * resolution
    size = nodes * (_PER_NODE * int(samples) + _PER_SOLVED_NODE)
    require_memory(size, f"{samples} plates of {nodes:,} nodes", "ask for fewer")
    generator = host_generator(key)
    coefficients = np.stack([_random_void(generator) for _ in range(samples)])
    points = np.empty((samples, nodes, 2), np.float32)
    stress = np.empty((samples, nodes), np.float32)
    for i, void in enumerate(coefficients):
        radii = void_radii(void, resolution)
        points[i], stress[i] = plate_points(radii), solve_plate(radii)
    return Simulations(points, plate_cells(resolution), {"stress": stress}, coefficients)


def void_radii(
    coefficients: Float[np.ndarray | Array, " coefficients"], resolution: int = 80
) -> Float[np.ndarray | Array, " rays"]:
    """A void's radii at evenly spaced angles, from its 17 coefficients c, a₁ … a₈, b₁ … b₈.

    The radius is 0.3 + 0.1 tanh(c + Σ aₖ cos kθ + bₖ sin kθ). JAX can differentiate it.

    >>> void_radii(np.zeros(17), 8)
    array([0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3])
    """
    if coefficients.shape != (1 + 2 * _MODES,):
        raise InputError(f"A void has {1 + 2 * _MODES} coefficients, not {len(coefficients)}.")
    phases = np.outer(np.arange(1, _MODES + 1), _angles(resolution))
    series = coefficients @ np.vstack([np.ones(resolution), np.cos(phases), np.sin(phases)])
    return 0.3 + 0.1 * series.__array_namespace__().tanh(series)


def plate_points(
    radii: Float[np.ndarray | Array, " rays"],
) -> Float[np.ndarray | Array, "nodes 2"]:
    """The nodes of the unit square around a void, whose own come first. JAX can differentiate."""
    angles = _angles(len(radii))
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    edge = 0.5 / np.abs(rays).max(axis=-1)
    outwards = np.linspace(0, 1, _rings(len(radii)))[:, None] ** _GRADING
    distances = radii[None] + outwards * (edge - radii)[None]
    return 0.5 + (distances[..., None] * rays[None]).reshape(-1, 2)


def plate_cells(resolution: int = 80) -> Int[np.ndarray, "cells 3"]:
    """The triangles that join `plate_points`, anticlockwise."""
    here = np.arange(_rings(resolution) * resolution, dtype=np.int32).reshape(-1, resolution)
    ahead = np.roll(here, -1, axis=1)
    outer = np.stack([here[:-1], here[1:], ahead[1:]], axis=-1)
    inner = np.stack([here[:-1], ahead[1:], ahead[:-1]], axis=-1)
    return np.concatenate([outer, inner]).reshape(-1, 3)


def solve_plate(radii: Float[np.ndarray | Array, " rays"]) -> Float[np.ndarray, " nodes"]:
    """The von Mises stress at `plate_points(radii)`, by linear elements in plane stress.

    The lower edge is clamped, a unit stress pulls the upper edge up, and Poisson's ratio is 0.3.
    """
    radii = np.asarray(radii, float)
    if not np.all((radii > 0) & (radii < 0.5)):
        raise InputError("The void must lie within the plate: give radii between 0 and 0.5.")
    points = np.asarray(plate_points(radii))
    x, y = points.T
    top = np.flatnonzero(y > 1 - _TOLERANCE)
    top = top[np.argsort(x[top])]
    force = np.zeros_like(points)
    force[top, 1] = np.convolve(np.diff(x[top]), [0.5, 0.5])  # each end takes half of an edge
    return von_mises(points, plate_cells(len(radii)), force, y < _TOLERANCE, np.zeros_like(points))


def von_mises(
    points: np.ndarray, cells: np.ndarray, force: np.ndarray, held: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """The stress under a `force` at each node, where the nodes that are `held` are `moved`.

    Young's modulus is 1. A node's stress tensor is the mean of its triangles', weighted by area.
    """
    from ._skfem import elasticity, skfem

    mesh = skfem.MeshTri(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP1()), intorder=1)
    lame = elasticity.plane_stress(1.0, _POISSON_RATIO)
    stiffness = elasticity.linear_elasticity(*lame).assemble(basis)
    fixed = basis.nodal_dofs[:, held].ravel()
    displacement = skfem.solve(*skfem.condense(stiffness, force.ravel(), moved.ravel(), D=fixed))
    strain = elasticity.sym_grad(basis.interpolate(displacement))
    (xx, xy), (_, yy) = elasticity.linear_stress(*lame)(strain)

    def around_nodes(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells.ravel(), np.sum(values * basis.dx, axis=-1).repeat(3))

    xx, xy, yy = (around_nodes(part) / around_nodes(np.ones_like(part)) for part in (xx, xy, yy))
    return np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)


def _random_void(generator: np.random.Generator) -> np.ndarray:
    """Each mode has a Gaussian amplitude, which falls with its order, and a uniform phase."""
    deviations = 0.5 / (1 + (np.arange(1, _MODES + 1) / 3) ** 2)
    mean, amplitudes = generator.normal(0, 0.25, 1), generator.normal(0, deviations)
    phases = generator.uniform(0, 2 * np.pi, _MODES)
    return np.concatenate([mean, amplitudes * np.cos(phases), amplitudes * np.sin(phases)])


def _angles(resolution: int) -> np.ndarray:
    require_counts(resolution=resolution)
    return np.linspace(0, 2 * np.pi, resolution, endpoint=False)


def _rings(resolution: int) -> int:
    require_counts(resolution=resolution)
    if resolution % _OCTANTS:
        raise InputError(
            f"A plate's resolution counts the nodes around its void, and must be a multiple of "
            f"{_OCTANTS}, not {resolution}."
        )
    return max(2, round(_RINGS_PER_RAY * resolution))
