import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..._errors import ArgumentError, InputError, misplaced
from ..._host import MOST_LOADED, Samples, Stored, spread, subset
from ..._types import Data, Numbers
from .._geometry import Geometry
from .._mesh import Domain
from . import _masks
from ._arguments import (
    arrays_of,
    check_counts,
    check_names,
    is_text,
    sample_weights,
    side_of,
)
from ._codebook import Codebook
from ._conforming import batch_like, conformed_side, with_known_geometry
from ._fills import Fill, check_fills, stated_fills, with_fills
from ._groups import as_groups
from ._layout import ChannelAxes, Layouts, entries, spaces_of
from ._meshes import (
    MeshOptions,
    MeshScan,
    equally_weighted,
    geometric_scalings,
    node_weights,
    on_nodes,
    stacked,
)
from ._periodic import periodic_grids
from ._product import Several, Side, each, together
from ._quantity import Quantity, quantities
from ._scales import Scales, stated_scales
from ._scaling import Scaling
from ._space import Space
from ._survey import scaling_of, survey_stored


class Pairs:
    """Samples of an input `x` and its target `y`, checked, with the spaces they lie in.

    Each side is an array, or a dictionary of arrays by name: any mix of fields and numbers. The
    first axis of an array counts samples and the rest are grid axes, unless `input_channels` or
    `target_channels` says that the "first" or "last" of them holds channels. A row of unrelated
    numbers is recognised as such. An array may be `Stored`, and then it stays in its file.

    - `grid`: a `Grid`, a layout (one word, or one per axis with commas), or "sphere". It serves the
      targets too unless `target_grid` is given; an array with fewer axes takes the last ones. These
      two and the channel options may also be dictionaries by name. With neither, an axis is
      "periodic" if the samples run on smoothly from its end to its start, and else "closed".
    - `gaps`: whether NaN means not observed. By default it does in curves, and nowhere else.
    - `outside`: whether NaN marks places outside the domain. By default it does where inputs and
      targets share it. It may also be a mask, for all samples or for each, that is true there.
    - `fill`: values that stand for NaN, such as -9999, here and in the model's inputs. By default
      what looks like one is refused; False says that all values are real.
    - `scale`: "linear", "log", "asinh" or "size" (see `Scale`), for all quantities or by name. By
      default `fit` chooses for any that span decades.
    - `embedding`: turns inputs of any kind into coordinates, here and in the trained model.
    - `codebook`: the finite set that the targets lie in. "labels" finds the classes in `y`, as is
      done unasked for strings.
    - `weights`: how much each sample counts in a loss.
    - `groups`: a label for each sample, such as its subject. Samples that share one stay on one
      side of every split. By default `fit` looks for near-duplicates and neighbouring frames.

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
        check_counts([*inputs.items(), *targets.items()])
        check_names(grid, "grid", [*inputs, *targets])
        check_names(target_grid, "target_grid", [*targets])
        given = entries(inputs, input_channels, grid, own=False)
        own = target_grid is not None
        given += entries(targets, target_channels, target_grid if own else grid, own)
        named = isinstance(x, Mapping) or isinstance(y, Mapping)
        sides = lambda spaces: (
            side_of(x, spaces[: len(inputs)]),
            side_of(y, spaces[len(inputs) :]),
        )
        self.domain, self.codomain = sides(spaces_of(given, gaps, named, guess=True))
        self._stated = self._unwrapped = None
        with contextlib.suppress(InputError):  # a row of numbers need not fit the stated grid
            self._stated = sides(spaces_of(given, gaps, named, guess=False))
        self.x, self.y = (
            self.domain.give([*inputs.values()]),
            self.codomain.give([*targets.values()]),
        )
        self.weights = sample_weights(weights, len(self))
        self.groups = as_groups(groups, len(self))
        self._read_nan(outside)
        self._check_fills(fills)
        self._state_scales(scale)
        if grid is None and target_grid is None:
            vars(self).update(vars(self.with_periodic_axes()))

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
        any input values. `y[i]` has the targets at those nodes. Stacked arrays with rows of NaN as
        padding serve as well, and one `Geometry` stands for a mesh that all samples share.

        In a dictionary, the first input is the mesh. Any other quantity has a row for each node,
        or is plain numbers, or is a function on a grid (see `grid`).

        - `target_points`: the name of an input that holds the points at which the targets lie, if
          those are not the nodes. There need be no other mesh.
        - `features`: any of "boundary", "distance" and "normal", as further inputs at the nodes;
          see `Geometry.features`. By default, a mesh with cells gives the last two.

        The other options are those of `Pairs`, except `embedding`, `codebook` and `outside`. Those
        of grids, channels and gaps concern the quantities that are not on the nodes.
        """
        own, options = MeshOptions.split(x, y, options)
        inputs, targets = on_nodes(own, ndim, target_points, features)
        check_counts([(space.name, samples) for space, samples in inputs + targets])
        data = cls(np.zeros(len(inputs[0][1])), np.zeros(len(inputs[0][1])), **options)
        data.domain, data.codomain = (
            side_of(given, [space for space, _ in side])
            for given, side in ((x, inputs), (y, targets))
        )
        data.x = data.domain.give([samples for _, samples in inputs])
        data.y = data.codomain.give([samples for _, samples in targets])
        data._stated = tuple(
            side.with_factors([equally_weighted(space) for space in side.factors])
            for side in (data.domain, data.codomain)
        )
        data._read_nan(False)
        data._check_fills(own.fills)
        data._state_scales(own.scale)
        return data

    @property
    def inputs(self) -> list[tuple[Space[Domain], Samples]]:
        """The space and the samples of each input."""
        return list(zip(self.domain.factors, self.domain.take(self.x), strict=True))

    @property
    def targets(self) -> list[tuple[Space[Domain], Samples]]:
        return list(zip(self.codomain.factors, self.codomain.take(self.y), strict=True))

    def _read_nan(self, outside: Numbers | None) -> None:
        """Find what NaN means in each quantity, and refuse it where it means nothing."""
        mask = None if outside is None else _masks.checked_mask(outside)
        if mask is not None and mask.ndim:
            given = self.inputs + self.targets
            arrays = [_masks.blanked(quantity, mask) for quantity in given]
            if all(new is old for new, (_, old) in zip(arrays, given, strict=True)):
                raise InputError(f"The mask `outside` has shape {mask.shape}, as no field has.")
            count = len(self.inputs)
            self.x, self.y = self.domain.give(arrays[:count]), self.codomain.give(arrays[count:])
        survey_stored(self.inputs + self.targets)
        if mask is None or mask.any():
            inputs, targets = _masks.with_masks(self.inputs, self.targets, mask is not None)
            self.domain = self.domain.with_factors(inputs)
            self.codomain = self.codomain.with_factors(targets)
        for target in self.targets:
            if target[0].masked or (mask is not None and mask.any()):
                _masks.check_marked(self.inputs, target)
        self._check_values()

    def _check_values(self) -> None:
        for side, samples in ((self.domain, self.x), (self.codomain, self.y)):
            _masks.check_values(side, side.take(samples))

    def _check_fills(self, fills: tuple[float, ...] | None) -> None:
        """The spaces remember any fill values that were stated; others are refused."""
        sides = self.domain, self.codomain
        self.domain, self.codomain = (
            side.with_factors([with_fills(space, fills) for space in side.factors])
            for side in sides
        )
        if self.embedding is not None:  # its coordinates are computed, and are never missing
            self.domain = with_fills(self.domain.factors[0], ())
        for space, samples in self.inputs + self.targets:
            check_fills(samples, space)

    def with_periodic_axes(self, placed: bool = False) -> Self:
        """These pairs, periodic where their values are. Points that are `placed` do not move."""
        given, count = self.inputs + self.targets, len(self.inputs)
        grids = periodic_grids(given, placed)
        spaces = [space.on(grid) for (space, _), grid in zip(given, grids, strict=True)]
        return self.replace(
            domain=self.domain.with_factors(spaces[:count]),
            codomain=self.codomain.with_factors(spaces[count:]),
            _unwrapped={own.grid: old.grid for own, (old, _) in zip(spaces, given, strict=True)},
        )

    def _state_scales(self, scale: str | Mapping[str, str] | None) -> None:
        """`scales` has an entry for each input and then each target; None leaves it to `fit`."""
        given = self.inputs + self.targets
        check_names(scale, "scale", [space.name for space, _ in given])
        kinds = [scale.get(s.name) if isinstance(scale, Mapping) else scale for s, _ in given]
        kinds = [None if s.geometry else kind for kind, (s, _) in zip(kinds, given, strict=True)]
        self.scales: list[Scales | None] = [
            None if kind is None else stated_scales(kind, samples, space)
            for kind, (space, samples) in zip(kinds, given, strict=True)
        ]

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
        known, count = self.inputs + self.targets, len(self.inputs)
        given = stacked([space for space, _ in known], given)
        arrays = list(map(batch_like, given, known, scalings))
        check_counts([(space.name, u) for (space, _), u in zip(known, arrays, strict=True)])
        x, y = self.domain.give(arrays[:count]), self.codomain.give(arrays[count:])
        weights = sample_weights(None, len(arrays[0]))
        other = self.replace(x=x, y=y, words=words, weights=weights, groups=None)
        other._check_values()
        return other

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
        """The inputs' and the targets'."""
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
        """How many of them `loaded` gives at most."""
        size = sum(array.nbytes for _, array in self.inputs + self.targets)
        fitting = max(MOST_LOADED // 4 * len(self) // (size or 1), 2)
        return min(fitting, len(self)) if self.stored else len(self)

    def loaded(self, most: int | None = None) -> Self:
        """These pairs in memory: a spread of at most `most`, and at most 64 MB from a file."""
        most = min(most or len(self), self.room)
        if most == len(self) and not self.stored:
            return self
        samples = spread(len(self), most)
        return self._with(lambda array: array[samples], samples)

    def excerpt(self, most: int | None = None) -> Self:
        """As `loaded`, but standing for the whole set, whose statistics it keeps."""
        return self.loaded(most).replace(scalings=self.scalings)

    def __repr__(self) -> str:
        where = ", read from the file as needed" if self.stored else ""
        return (
            f"{len(self)} samples{where}\n"
            f"input  {self.domain.describe(self.x, self.embedding)}\n"
            f"target {self.codomain.describe(self.y, self.codebook)}"
        )


def _fields(own: Sequence[Quantity], given: Sequence[tuple[Space[Domain], Samples]]) -> list:
    return [quantity.fields(samples) for quantity, (_, samples) in zip(own, given, strict=True)]
