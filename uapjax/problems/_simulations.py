import dataclasses

import numpy as np
from jaxtyping import Float, Int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Simulations:
    """Solutions on meshes that share their cells, and whose nodes follow each sample's shape."""

    points: Float[np.ndarray, "samples nodes dimensions"]
    cells: Int[np.ndarray, "cells corners"]
    targets: dict[str, np.ndarray]
    """By name: fields of shape (samples, nodes), and numbers of shape (samples,)."""
    coefficients: Float[np.ndarray, "samples ..."]
    """The random numbers that each shape was made from."""

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        _, nodes, dimensions = self.points.shape
        return (
            f"{len(self)} meshes of {nodes} nodes in {dimensions} dimensions, "
            f"with {' and '.join(self.targets)}"
        )
