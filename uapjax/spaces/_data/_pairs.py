import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..._errors import ArgumentError, InputError, misplaced, require_known
from ..._host import MOST_LOADED, Samples, Stored, spread, subset
from ..._types import Data, Numbers
from .._geometry import Geometry
from .._mesh import Domain
from . import _masks, _sides
from ._arguments import arrays_of, check_counts, is_text, sample_weights
from ._codebook import Codebook
from ._conforming import batch_like, conformed_side, with_known_geometry
from ._fills import Fill, stated_fills
from ._groups import as_groups
from ._layout import ChannelAxes, Layouts
from ._meshes import MeshOptions, MeshScan, geometric_scalings, node_weights, on_nodes, stacked
from ._product import Several, Side, each, together
from ._quantity import Quantity, quantities
from ._scales import Scales
from ._scaling import Scaling
from ._sides import Given, Sides, Spaces
from ._survey import scaling_of


class Pairs:
    """Samples of an input `x` and its target `y`, checked, with the spaces they lie in.

    Each side is an array, or a dictionary of arrays by name: any mix of fields and numbers. The
    first axis of an array counts samples and the rest are grid axes, unless `input_channels` or
    `target_channels` says that the "first" or "last" of them holds channels. A row of unrelated
    numbers is recognised as such. An array may be `Stored`, and then it stays in its file.

    - `grid`: a `Grid`, a layout (one word, or one per axis with commas), or "sphere". An array with
      fewer axes than the grid takes its last ones. If no grid is given, an axis is "periodic" when
      the samples continue smoothly from its end to its start, and otherwise "closed".
    - `target_grid`: the targets' grid, if it is not `grid`. Both grids and both channel options
      may also be dictionaries by name.
    - `gaps`: whether NaN means not observed. By default it does in curves, and nowhere else.
    - `outside`: whether NaN marks places outside the domain. By default it does if inputs and
      targets have it at the same places. It may also be a mask that is true outside the domain,
      either one for all samples or one for each.
    - `fill`: values that stand for NaN, such as -9999, here and in the model's later inputs. By
      default, a value that looks like one is refused. False says that all values are real.
    - `scale`: "linear", "log", "asinh" or "size" (see `Scale`), for all quantities or by name. By
      default, `fit` chooses a scale for any quantity that spans several orders of magnitude.
    - `embedding`: turns inputs of any kind into coordinates, here and in the trained model.
    - `codebook`: the finite set that the targets lie in. With "labels", the classes are found in
      `y`. That is the default for strings.
    - `weights`: how much each sample counts in a loss.
    - `groups`: a label for each sample, such as its subject. Samples that share one stay on one
      side of every split. By default, `fit` looks for near-duplicates and neighbouring frames.
    - `names`: the names of an input and a target that are not in dictionaries.

    >>> print(Pairs({"a": np.ones((9, 8, 6)), "nu": np.ones(9)}, np.ones((9, 8, 6)), "left"))
    9 samples
    input  'a': 2-D grid 8×6 left, 1 channel
           'nu': a number
    target 'y': 2-D grid 8×6 left, 1 channel
    """

    x: Any
    y: Any
    domain: Side
    codomain: Side
    scales: list[Scales | None]
    """The stated scales of each input and then each target. None leaves the choice to `fit`."""
    _stated: Spaces | None
    """The spaces with nothing read from the values, for `as_stated`."""
    _unwrapped: dict[Domain, Domain] | None
    """For each grid, what it was before any axes were found to be periodic."""

    def __init__(
        self,
        x: Data,
        y: Data,
        grid: Layouts = None,
        *,
        target_grid: Layouts = None,
        input_channels: ChannelAxes = None,
        target_channels: ChannelAxes = None,
        gaps: bool | None = None,
        outside: Numbers | None = None,
        fill: Fill = None,
        scale: str | Mapping[str, str] | None = None,
        embedding: Any = None,
        codebook: Codebook | str | None = None,
        weights: Numbers | None = None,
        groups: Numbers | None = None,
        names: tuple[str, str] = ("x", "y"),
    ) -> None:
        if isinstance(y, Mapping) and (codebook is not None or any(map(is_text, y.values()))):
            raise InputError("Classes must be the only target; give them as `y` itself.")
        if isinstance(codebook, str) or (codebook is None and is_text(y)):
            codebook = Codebook.of_labels(y)
        self.embedding, self.codebook = embedding, codebook
        self.words = None if codebook is None else np.asarray(y)
        if embedding is not None:
            if not hasattr(embedding, "coordinates"):
                raise misplaced("embedding", embedding, "one from `ux.embeddings`")
            x, input_channels = embedding.coordinates(x), "last"
        if codebook is not None:
            y, target_channels = codebook.encode(y), "last"
        fills = stated_fills(fill)
        inputs = arrays_of(x, names[0], fills if embedding is None else None)
        targets = arrays_of(y, names[1], fills if codebook is None else None)
        sides, self._stated = _sides.laid_out(
            x,
            y,
            inputs,
            targets,
            grid=grid,
            target_grid=target_grid,
            input_channels=input_channels,
            target_channels=target_channels,
            gaps=gaps,
        )
        sides = _sides.with_masks(sides, outside)
        sides = _sides.with_stated_fills(sides, fills, embedded=embedding is not None)
        self._unwrapped = None
        if grid is None and target_grid is None:
            sides, self._unwrapped = _sides.with_periodic_axes(sides, placed=False)
        self._hold(sides, scale, weights, groups)

    def _hold(
        self,
        sides: Sides,
        scale: str | Mapping[str, str] | None,
        weights: Numbers | None,
        groups: Numbers | None,
    ) -> None:
        self.x, self.y, self.domain, self.codomain = sides
        self.scales = _sides.scales_of(sides, scale)
        self.weights = sample_weights(weights, len(self))
        self.groups = as_groups(groups, len(self))

    @classmethod
    def of_meshes(
        cls,
        x: Data | Geometry | Mapping[str, Any],
        y: Data,
        ndim: int | None = None,
        *,
        target_points: str | None = None,
        features: Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """Samples that each have their own nodes, in any number and order.

        `x[i]` is a `Geometry`, or an array with a row for each node: its `ndim` coordinates, then
        any input values. `y[i]` has the targets at those nodes. The samples may also be stacked in
        one array, padded with rows of NaN. A single `Geometry` is a mesh that all samples share.

        In a dictionary, the first input is the mesh. Any other quantity has a row for each node,
        or is plain numbers, or is a function on a grid (see `grid`).

        - `target_points`: the name of an input that holds the points at which the targets lie, if
          those are not the nodes. With it, the inputs need not include a mesh.
        - `features`: any of "boundary", "distance" and "normal", as further inputs at the nodes;
          see `Geometry.features`. By default, a mesh with cells gives the last two.

        The other options are those of `Pairs`, except `embedding`, `codebook` and `outside`. The
        options for grids, channels and gaps apply to the quantities that are not on the nodes.
        """
        own, options = MeshOptions.split(x, y, options)
        require_known(options, ["weights", "groups"])
        inputs, targets = on_nodes(own, ndim, target_points, features)
        check_counts([(space.name, samples) for space, samples in inputs + targets])
        sides = Sides.of(x, y, inputs, targets)
        data = cls.__new__(cls)
        data.embedding = data.codebook = data.words = data._unwrapped = None
        data._stated = _sides.with_equal_weights(sides)
        sides = _sides.with_masks(sides, outside=False)
        sides = _sides.with_stated_fills(sides, own.fills, embedded=False)
        data._hold(sides, own.scale, options.get("weights"), options.get("groups"))
        return data

    @property
    def _both_sides(self) -> Sides:
        return Sides(self.x, self.y, self.domain, self.codomain)

    @property
    def inputs(self) -> list[Given]:
        """The space and the samples of each input."""
        return self._both_sides.inputs

    @property
    def targets(self) -> list[Given]:
        """The space and the samples of each target."""
        return self._both_sides.targets

    def with_periodic_axes(self, placed: bool = False) -> Self:
        """These pairs, periodic where their values are. Points that are `placed` do not move."""
        sides, unwrapped = _sides.with_periodic_axes(self._both_sides, placed)
        return self.replace(domain=sides.domain, codomain=sides.codomain, _unwrapped=unwrapped)

    def __len__(self) -> int:
        return len(self.inputs[0][1])

    def __getitem__(self, samples: slice | np.ndarray | list) -> Self:
        """A subset of the samples."""
        if isinstance(samples, int | np.integer):
            raise ArgumentError(
                "`Pairs` are not an array or a loader: their inputs are `data.x`, and their "
                "targets `data.y`. For some of the pairs, index them with a slice or a list."
            )
        return self._with(lambda array: subset(array, samples), samples)

    def _with(
        self, choose: Callable[[Samples], Samples], samples: slice | np.ndarray | list
    ) -> Self:
        chosen = self.replace(
            x=self.domain.give([choose(array) for _, array in self.inputs]),
            y=self.codomain.give([choose(array) for _, array in self.targets]),
            weights=self.weights[samples],
            groups=None if self.groups is None else self.groups[samples],
            words=None if self.words is None else self.words[samples],
        )
        if (scan := vars(self).get("mesh_scan")) is not None and scan.holds_for_subsets:
            chosen.mesh_scan = scan
        return chosen

    def replace(self, **attributes: object) -> Self:
        """A copy with other attributes, unchecked. Its statistics are taken anew."""
        other = copy.copy(self)
        vars(other).pop("scalings", None)
        if "x" in attributes or "domain" in attributes:
            vars(other).pop("mesh_scan", None)
        vars(other).update(attributes)
        return other

    def as_stated(self) -> Self:
        """These pairs with nothing read from their values, such as rows, periods or groups."""
        domain, codomain = self._stated or (self.domain, self.codomain)
        scales, groups = [()] * len(self.scales), np.arange(len(self))
        return self.replace(domain=domain, codomain=codomain, scales=scales, groups=groups)

    def conformed(self, domain: Side, codomain: Side) -> Self:
        """These samples in the spaces of a model, at their own resolution.

        An array with no stated layout, or on the closed unit box, takes the model's layout and
        bounds.
        """
        x = with_known_geometry(domain, self.domain, domain.take(self.x))
        y = codomain.take(self.y)
        return self.replace(
            x=domain.give(x),
            y=codomain.give(y),
            domain=conformed_side(domain, self.domain, x, self._unwrapped or {}),
            codomain=conformed_side(codomain, self.codomain, y, self._unwrapped or {}),
            scales=[None] * (len(x) + len(y)),
            _unwrapped=None,
        )

    def like(self, x: Data, y: Data) -> Self:
        """Other samples, of weight one, in the same spaces and codes."""
        words = None if self.codebook is None else np.asarray(y)
        x = x if self.embedding is None else self.embedding.coordinates(x)
        y = y if self.codebook is None else self.codebook.encode(y)
        given = [*self.domain.take(x), *self.codomain.take(y)]
        scalings = [own for side in self.scalings for own in each(side)]
        known = self.inputs + self.targets
        given = stacked([space for space, _ in known], given)
        arrays = list(map(batch_like, given, known, scalings))
        check_counts([(space.name, u) for (space, _), u in zip(known, arrays, strict=True)])
        sides = self._both_sides.with_samples(arrays)
        _sides.check_values(sides)
        weights = sample_weights(None, len(arrays[0]))
        return self.replace(x=sides.x, y=sides.y, words=words, weights=weights, groups=None)

    @functools.cached_property
    def scalings(self) -> tuple[Several[Scaling], Several[Scaling]]:
        """The statistics of the inputs and of the targets."""
        found = [
            scaling_of(space, samples, scales or ())
            for (space, samples), scales in zip(
                self.inputs + self.targets, self.scales, strict=True
            )
        ]
        inputs = geometric_scalings(self.inputs, found[: len(self.inputs)])
        return together(inputs), together(found[len(self.inputs) :])

    @functools.cached_property
    def mesh_scan(self) -> MeshScan:
        """Which meshes all the samples share, and whether the inputs on them are complete."""
        return MeshScan.of(self.inputs)

    def node_weights(self, domain: Domain) -> np.ndarray | None:
        """Each sample's quadrature weights on these nodes, if it came with cells or weights."""
        return node_weights(self.inputs, domain)

    @property
    def quantities(self) -> tuple[list[Quantity], list[Quantity]]:
        """Each input's space with its scaling, and each target's."""
        x, y = self.scalings
        return quantities(self.domain, x, True), quantities(self.codomain, y, False)

    @property
    def outside(self) -> list[np.ndarray | None]:
        """For each target, any points that it always lacks and that no input marks."""
        return [_masks.unexplained(self.inputs, target) for target in self.targets]

    def zero_outside(self, target: int) -> Samples:
        """A target's samples with zeros outside the domain, so that any NaN left is a gap."""
        space, samples = self.targets[target]
        return _masks.explained(self.inputs, (space, samples)) if space.masked else samples

    def input_fields(self, most: int | None = None) -> list[np.ndarray]:
        """An excerpt of each input, as a network receives it."""
        return _fields(self.quantities[0], self.loaded(most).inputs)

    def target_fields(self, most: int | None = None) -> list[np.ndarray]:
        """An excerpt of each target, as a network gives it, with any gaps filled."""
        return _fields(self.quantities[1], self.loaded(most).targets)

    @property
    def stored(self) -> bool:
        """Whether any array stays in its file."""
        return any(isinstance(array, Stored) for _, array in self.inputs + self.targets)

    @property
    def room(self) -> int:
        """The most samples that `loaded` gives."""
        size = sum(array.nbytes for _, array in self.inputs + self.targets)
        fitting = max(MOST_LOADED // 4 * len(self) // (size or 1), 2)
        return min(fitting, len(self)) if self.stored else len(self)

    def loaded(self, most: int | None = None) -> Self:
        """Up to `most` of these pairs, in memory. At most 64 MB are read from a file."""
        most = min(most or len(self), self.room)
        if most == len(self) and not self.stored:
            return self
        samples = spread(len(self), most)
        return self._with(lambda array: array[samples], samples)

    def excerpt(self, most: int | None = None) -> Self:
        """The same pairs as `loaded` gives, but with the statistics of the whole set."""
        return self.loaded(most).replace(scalings=self.scalings)

    def __repr__(self) -> str:
        where = ", read from the file as needed" if self.stored else ""
        return (
            f"{len(self)} samples{where}\n"
            f"input  {self.domain.describe(self.x, self.embedding)}\n"
            f"target {self.codomain.describe(self.y, self.codebook)}"
        )


def _fields(own: Sequence[Quantity], given: Sequence[Given]) -> list:
    return [quantity.fields(samples) for quantity, (_, samples) in zip(own, given, strict=True)]
