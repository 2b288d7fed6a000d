"""Whether new meshes fill the region that a model on a shared mesh knows."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from ..._host import in_chunks
from ...spaces import Nodes, Side, each, together
from .._networks import AbstractNetwork, Domains, Fields
from ._verdict import Novelty

Points = Float[np.ndarray, "_ ndim"]

# A node's spacing is its distance to the last of this many neighbours for each dimension.
_NEIGHBOURS = 4
# Refused: a node that is this many spacings from the other mesh.
_GROSS = 2.0
# Within this share of an even spacing, the local one is not worth finding.
_NEAR = 0.1


def coverage_of(
    network: AbstractNetwork, fields: list[np.ndarray], domain: Side, onto: Domains
) -> Novelty:
    """From many samples' standardised inputs. A score is in spacings of the nodes.

    Target points may be any few in the region, but a mesh must also fill it.
    """
    count, grid, scores = len(fields[0]), domain.grid, []
    for m, mesh in enumerate(network.known_meshes):
        nodes = each(grid)[mesh.input]
        assert isinstance(nodes, Nodes)
        given = fields[mesh.input][..., : nodes.dimensions]
        if mesh.points is None:
            predict = lambda u, m=m: _known_points(network, together(u), grid, onto)[m]
            known = in_chunks(predict, fields, network.chunk(grid))
        else:
            known = np.broadcast_to(mesh.points, (count, *mesh.points.shape))
        own = np.zeros(count)
        for i in range(count):
            repeats = i and all(np.array_equal(u[i], u[i - 1], True) for u in (given, known))
            new = given[i][np.asarray(nodes.present(given[i]))]
            own[i] = own[i - 1] if repeats else _apart(new, known[i], nodes.queries)
        scores.append(own)
    which, sample = divmod(int(np.argmax(scores)), count)
    mesh, mismatch = network.known_meshes[which], ""
    origin = "the other inputs imply" if mesh.points is None else "the model was trained on"
    cause = f"{domain.factors[mesh.input].name!r} has another shape than the mesh that {origin}"
    if scores[which][sample] > _GROSS:
        mismatch = (
            f"In sample {sample}, {cause}. Check its units; for other shapes, fit the "
            "'attention' model on several."
        )
    return Novelty(np.stack(scores).max(axis=0), cause, mismatch)


@eqx.filter_jit
def _known_points(
    network: AbstractNetwork, u: Fields, grid: Domains, onto: Domains
) -> tuple[Array, ...]:
    return jax.vmap(lambda sample: network.known_points(sample, grid, onto))(u)


def _apart(new: Points, known: Points, one_way: bool) -> float:
    if not np.isfinite(known).all() or not np.isfinite(new).all():
        return np.inf
    return max(_beyond(new, known), 0 if one_way else _beyond(known, new))


def _beyond(points: Points, mesh: Points) -> float:
    """How far the points get from the mesh. Its spacing counts as no finer than an even one's,
    since a node's nearest neighbours say nothing of the long side of a stretched cell."""
    from scipy.spatial import KDTree

    tree, ndim = KDTree(mesh), mesh.shape[1]
    distances, nearest = tree.query(points)
    even = np.ptp(mesh, axis=0).max() * len(mesh) ** (-1 / ndim) or np.finfo(float).eps
    scores = np.asarray(distances) / even
    far, last = scores > _NEAR, min(_NEIGHBOURS * ndim + 1, len(mesh))
    around = tree.query(mesh[np.asarray(nearest)[far]], last)[0]
    spacings = np.reshape(around, (-1, last))[:, -1]
    scores[far] /= np.maximum(spacings / even, 1)
    return float(scores.max(initial=0))
