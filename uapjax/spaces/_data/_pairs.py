import copy
import dataclasses
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._errors import InputError
from ..._host import MOST_LOADED, Stored, as_floats, check_finite, mapped, padded, spread, subset
from .._grid import Grid
from ._codebook import Codebook
from ._scaling import Scaling
from ._space import Space


class Pairs:
    """Samples of an input `x` and its target `y`, checked, with the spaces they lie in.

    The first axis counts samples and the rest are grid axes, unless `input_channels` or
    `target_channels` says that the "first" or "last" of them holds channels. Either side may be
    `Stored`, and then it stays in its file.

    - `grid`: a `Grid`, or a layout (one word, or one per axis with commas). It serves the targets
      too unless `target_grid` is given; the side with fewer axes takes the last ones.
    - `gaps`: whether NaN means not observed. By default it does in curves, and nowhere else.
    - `embedding`: turns inputs of any kind into coordinates, here and in the trained model.
    - `codebook`: the finite set that the targets lie in. "labels" finds the classes in `y`, as is
      done unasked for strings.
    - `weights`: how much each sample counts in a loss.

    >>> print(Pairs(np.ones((9, 8, 6, 2)), np.ones((9, 8, 6)), "left", input_channels="last"))
    9 samples
    input  'x': 2-D grid 8×6 left, 2 channels (last axis)
    target 'y': 2-D grid 8×6 left, 1 channel
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        grid: Grid | str = "closed",
        *,
        target_grid: Grid | str | None = None,
        input_channels: str | None = None,
        target_channels: str | None = None,
        gaps: bool | None = None,
        embedding: Any = None,
        codebook: Codebook | str | None = None,
        weights: ArrayLike | None = None,
        names: tuple[str, str] = ("x", "y"),
    ) -> None:
        if isinstance(codebook, str) or (codebook is None and _is_text(y)):
            codebook = Codebook.of_labels(y)
        self.embedding, self.codebook = embedding, codebook
        self.words = None if codebook is None else np.asarray(y)
        if embedding is not None:
            x, input_channels = embedding.coordinates(x), "last"
        if codebook is not None:
            y, target_channels = codebook.encode(y), "last"
        self.x, self.y = as_floats(x, names[0]), as_floats(y, names[1])
        if len(self.x) != len(self.y):
            raise InputError(
                f"{names[0]!r} has {len(self.x)} samples but {names[1]!r} has {len(self.y)} "
                f"(shapes {self.x.shape} and {self.y.shape}). The first axis of both must count "
                "the same samples."
            )
        self.weights = _weights(weights, len(self.x))
        domain = Space.of(self.x.shape[1:], input_channels, names[0], gaps)
        codomain = Space.of(self.y.shape[1:], target_channels, names[1], gaps)
        most = max(domain.grid.ndim, codomain.grid.ndim if target_grid is None else 0)
        self.domain = domain.placed(grid, most, exact=domain.grid.ndim == most)
        self.codomain = (
            codomain.placed(grid, most, exact=codomain.grid.ndim > domain.grid.ndim)
            if target_grid is None
            else codomain.placed(target_grid, codomain.grid.ndim, exact=True)
        )
        check_finite(self.x, names[0], self.domain.gaps)
        check_finite(self.y, names[1], self.codomain.gaps)

    @classmethod
    def of_meshes(cls, x: Any, y: Any, ndim: int, **options: Any) -> Self:
        """Samples that each have their own nodes, in any number and order.

        `x[i]` has a row for each node: its `ndim` coordinates, then any input values. `y[i]` has
        the targets at those nodes. Stacked arrays with rows of NaN as padding serve as well.
        """
        inputs, targets = padded(x), padded(y)
        lengths = [[len(sample) for sample in side] for side in (x, y)]
        if lengths[0] != lengths[1] or not 0 < ndim <= inputs.shape[-1]:
            raise InputError(
                f"Each sample needs a row in both x and y for each node, and x needs {ndim} "
                f"columns of coordinates; the padded shapes are {inputs.shape} and {targets.shape}."
            )
        targets[np.isnan(inputs[..., :ndim]).any(axis=-1)] = np.nan
        channels = "last" if np.ndim(y[0]) > 1 else None
        targets = targets if channels else targets[..., 0]
        data = cls(
            inputs, targets, "left", input_channels="last", target_channels=channels, **options
        )
        data.domain = dataclasses.replace(data.domain, mesh=ndim)
        data.codomain = dataclasses.replace(data.codomain, mesh=ndim)
        return data

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, samples: slice | np.ndarray | list[Any]) -> Self:
        """A subset of the samples."""
        if isinstance(samples, int | np.integer):
            raise TypeError("Index Pairs with a slice or a list; one sample is `data.x[i]`.")
        return self._with(subset(self.x, samples), subset(self.y, samples), samples)

    def _with(self, x: Any, y: Any, samples: Any) -> Self:
        part = copy.copy(self)
        part.x, part.y, part.weights = x, y, self.weights[samples]
        part.words = None if self.words is None else self.words[samples]
        vars(part).pop("scalings", None)
        return part

    def like(self, x: Any, y: Any) -> Self:
        """Other samples, of weight one, in the same spaces and codes."""
        options = {"input_channels": self.domain.channel_axis, "embedding": self.embedding}
        options |= {"target_channels": self.codomain.channel_axis, "codebook": self.codebook}
        gaps, names = self.domain.gaps or self.codomain.gaps, (self.domain.name, self.codomain.name)
        other = type(self)(x, y, gaps=gaps, names=names, **options)
        if (other.x.shape[1:], other.y.shape[1:]) != (self.domain.shape, self.codomain.shape):
            raise InputError(
                f"Expected batches of samples of shapes {self.domain.shape} and "
                f"{self.codomain.shape}, but received {other.x.shape} and {other.y.shape}."
            )
        other.domain, other.codomain = self.domain, self.codomain
        other.x, other.y = other.x.astype(self.x.dtype), other.y.astype(self.y.dtype)
        return other

    @functools.cached_property
    def scalings(self) -> tuple[Scaling, Scaling]:
        """The statistics of the inputs and of the targets."""
        x, y = mapped(self.domain.to_field, self.x), mapped(self.codomain.to_field, self.y)
        return Scaling.of(x), Scaling.of(y)

    @property
    def stored(self) -> bool:
        """Whether either side stays in its file."""
        return isinstance(self.x, Stored) or isinstance(self.y, Stored)

    def loaded(self, most: int | None = None) -> Self:
        """These pairs in memory: a spread of at most `most`, and at most 64 MB from a file."""
        room = MOST_LOADED // 4 * len(self) // (self.x.nbytes + self.y.nbytes or 1)
        most = min(most or len(self), max(room, 2) if self.stored else len(self))
        if most == len(self) and not self.stored:
            return self
        samples = spread(len(self), most)
        return self._with(self.x[samples], self.y[samples], samples)

    def excerpt(self, most: int | None = None) -> Self:
        """As `loaded`, but standing for the whole set, whose statistics it keeps."""
        part = self.loaded(most)
        part.scalings = self.scalings
        return part

    def __repr__(self) -> str:
        x, y = (None if isinstance(side, Stored) else side for side in (self.x, self.y))
        return (
            f"{len(self)} samples{', read from the file as needed' * self.stored}\n"
            f"input  {self.domain.describe(x, self.embedding)}\n"
            f"target {self.codomain.describe(y, self.codebook)}"
        )


def _is_text(y: Any) -> bool:
    first = y[:1] if isinstance(y, list | tuple | Stored) else y
    return isinstance(next(np.asarray(first).flat, None), str | bytes)


def _weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    """Sample weights with mean one."""
    given = np.ones(count, np.float32) if weights is None else np.asarray(weights, float)
    if given.shape != (count,) or not (np.all(given >= 0) and 0 < given.sum() < np.inf):
        raise InputError(f"`weights` must be {count} finite numbers ≥ 0, not all of them zero.")
    return (given / given.mean()).astype(np.float32)
