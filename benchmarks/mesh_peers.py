"""Transolver, FLARE and GINO, trained by AdamW with a one-cycle rate that follows the clock.

They get standardised data and the relative L² loss, and what uapjax can draw from the cells: a mark
on each boundary node, and each node's distance to the nearest of those. This file needs no uapjax.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from . import pytorch
from .measure import relative_l2

# GINO's grid reaches beyond the nodes by this share of its side.
_MARGIN = 0.05


def train(
    paths: list[str], target: str, settings: dict, seconds: float, clock: str = "perf_counter"
) -> dict:
    """Train on the first file until `seconds` after this call, imports included.

    Then test on the others, off the clock. The clock "process_time" suits tuning on a busy machine.
    """
    now = getattr(time, clock)
    deadline = now() + seconds
    import torch

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as XLA does; a softmax makes many, and they are slow
    x, y = _read(paths[0], target)
    x_deviation, x_mean = torch.std_mean(x, dim=(0, 1))
    y_deviation, y_mean = torch.std_mean(y)
    build = _gino if settings["network"] == "GINO" else _attention
    network, forward = build(settings, (x - x_mean) / x_deviation)

    def model(x: torch.Tensor) -> torch.Tensor:
        return forward((x - x_mean) / x_deviation)[..., 0] * y_deviation + y_mean

    def loss(batch: torch.Tensor) -> torch.Tensor:
        return ((model(x[batch]) - y[batch]).norm(dim=1) / y[batch].norm(dim=1)).mean()

    steps = pytorch.train_until(deadline, now, list(network.parameters()), loss, len(x), settings)

    @torch.no_grad()
    def error(path: str) -> float:
        x, y = _read(path, target)
        return relative_l2(torch.cat([model(part) for part in x.split(4)]).numpy(), y.numpy())

    return {
        "errors": [error(path) for path in paths[1:]],
        "steps": steps,
        "threads": torch.get_num_threads(),
    }


def _read(path: str, target: str) -> tuple[Any, Any]:
    """The inputs' channels are the coordinates, the boundary mark and the distance."""
    import torch
    from scipy.spatial import KDTree

    with np.load(path) as file:
        points, cells, y = file["points"], file["cells"], file[target]
    faces = np.vstack([np.delete(cells, corner, axis=1) for corner in range(cells.shape[1])])
    faces, uses = np.unique(np.sort(faces), axis=0, return_counts=True)
    boundary = np.isin(np.arange(points.shape[1]), faces[uses == 1])
    distance = np.stack([KDTree(own[boundary]).query(own)[0] for own in points])
    x = np.dstack([points, np.broadcast_to(boundary, distance.shape), distance])
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y)


def _attention(settings: dict, x: Any) -> tuple[Any, Callable]:
    from physicsnemo.models.flare import FLARE, FLAREPlusPlus
    from physicsnemo.models.transolver import Transolver

    kind = {"Transolver": Transolver, "FLARE": FLARE, "FLARE++": FLAREPlusPlus}[settings["network"]]
    network = kind(
        functional_dim=2,
        out_dim=1,
        embedding_dim=x.shape[-1] - 2,
        n_layers=settings["depth"],
        n_hidden=settings["width"],
        n_head=settings["heads"],
        mlp_ratio=settings["expansion"],
        slice_num=settings["slices"],
        use_te=False,
    )
    return network, lambda x: network(x[..., -2:], x[..., :-2])


def _gino(settings: dict, x: Any) -> tuple[Any, Callable]:
    """As in its paper, the grid also gets a distance to the boundary. A batch is run mesh by mesh.

    Without Open3D and torch-scatter, neuraloperator compares all pairs of points and sums over
    neighbours in a Python loop. A tree and PyTorch's own sum stand in for those two libraries.
    """
    import torch
    from neuralop.layers import integral_transform
    from neuralop.models import GINO
    from scipy.spatial import KDTree

    def segment_sum(values: Any, splits: Any, reduction: str, use_scatter: bool) -> Any:
        rows = torch.repeat_interleave(counts := splits[0].diff())
        sums = values.new_zeros(len(counts), values.shape[-1]).index_add(0, rows, values[0])
        return (sums / counts.clamp(min=1)[:, None] if reduction == "mean" else sums)[None]

    def neighbours(data: Any, queries: Any, radius: float, return_norm: bool) -> dict:
        trees = (KDTree(own.numpy(), balanced_tree=False) for own in (queries, data))
        near = KDTree.sparse_distance_matrix(*trees, radius, output_type="ndarray")
        near = near[np.argsort(near["i"], kind="stable")]
        splits = np.searchsorted(near["i"], np.arange(len(queries) + 1))
        found = {"neighbors_index": near["j"].copy(), "neighbors_row_splits": splits}
        if return_norm:
            found["weights"] = np.float32(near["v"] ** 2)
        return {name: torch.from_numpy(array) for name, array in found.items()}

    dimensions, side, width = x.shape[-1] - 2, settings["grid"], settings["width"]
    radius = settings["radius"] / (side - 1)
    network = GINO(
        in_channels=x.shape[-1],
        out_channels=1,
        latent_feature_channels=dimensions + 2,
        projection_channel_ratio=2,
        gno_coord_dim=dimensions,
        in_gno_radius=radius,
        out_gno_radius=radius,
        gno_weighting_function="half_cos",
        in_gno_pos_embed_type="nerf",
        out_gno_pos_embed_type="nerf",
        gno_embed_channels=settings["frequencies"],
        fno_in_channels=x.shape[-1],
        fno_n_modes=(settings["modes"],) * dimensions,
        fno_hidden_channels=width,
        fno_n_layers=settings["depth"],
        in_gno_channel_mlp_hidden_layers=[width],
        out_gno_channel_mlp_hidden_layers=[2 * width],
        gno_use_open3d=False,
    )
    integral_transform.segment_csr = segment_sum
    network.gno_in.neighbor_search.search_fn = neighbours
    network.gno_out.neighbor_search.search_fn = neighbours
    low, high = x[..., :-2].amin((0, 1)), x[..., :-2].amax((0, 1))
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, side)] * dimensions)
    on_grid = functools.partial(torch.reshape, shape=(1, *[side] * dimensions, -1))

    def one(x: Any) -> Any:
        points = _MARGIN + (1 - 2 * _MARGIN) * (x[:, :-2] - low) / (high - low)
        # The distance to any node tells the inside from the outside.
        sets = (points[x[:, -2] > 0], points)
        distances = np.float32([KDTree(own.numpy()).query(grid.numpy())[0] for own in sets])
        latent = torch.cat([2 * grid - 1, 10 * torch.from_numpy(distances).T], dim=1)
        return network(points[None], on_grid(grid), points[None], x[None], on_grid(latent))

    return network, lambda x: torch.cat([one(own) for own in x])
