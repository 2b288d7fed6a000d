import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..._errors import ArgumentError, InputError, misplaced
from ..._host import MOST_LOADED, Samples, Stored, as_numbers, check_finite, mapped, spread, subset
from ..._types import Data, Indexed, Numbers
from .._grid import Grid
from .._mesh import Domain
from . import _masks
from ._codebook import Codebook
from ._layout import ChannelAxes, Layouts, entries, spaces_of
from ._meshes import equally_weighted, on_nodes
from ._product import Product, Several, Side, together
from ._quantity import Quantity, quantities
from ._scales import Scales, stated_scales
from ._scaling import Scaling
from ._space import Space


class Pairs:
    """Samples of an input `x` and its target `y`, checked, with the spaces they lie in.

    Each side is an array, or a dictionary of arrays by name: any mix of fields and numbers. The
    first axis of an array counts samples and the rest are grid axes, unless `input_channels` or
    `target_channels` says that the "first" or "last" of them holds channels. A row of unrelated
    numbers is recognised as such. An array may be `Stored`, and then it stays in its file.

    - `grid`: a `Grid`, or a layout (one word, or one per axis with commas); by default "closed".
      It serves the targets too unless `target_grid` is given; an array with fewer axes takes the
      last ones. These two and the channel options may also be dictionaries by name.
    - `gaps`: whether NaN means not observed. By default it does in curves, and nowhere else.
    - `outside`: whether NaN marks places outside the domain. By default it does where inputs and
      targets share it. It may also be a mask, for all samples or for each, that is true there.
    - `scale`: "linear", "log", "asinh" or "size" (see `Scale`), for all quantities or by name. By
      default `fit` chooses for any that span decades.
    - `embedding`: turns inputs of any kind into coordinates, here and in the trained model.
    - `codebook`: the finite set that the targets lie in. "labels" finds the classes in `y`, as is
      done unasked for strings.
    - `weights`: how much each sample counts in a loss.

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
        scale: str | Mapping[str, str] | None = None,
        embedding: Any = None,
        codebook: Codebook | str | None = None,
        weights: Numbers | None = None,
        names: tuple[str, str] = ("x", "y"),
    ) -> None:
        if isinstance(y, Mapping) and (codebook is not None or any(map(_is_text, y.values()))):
            raise InputError("Classes must be the only target; give them as `y` itself.")
        if isinstance(codebook, str) or (codebook is None and _is_text(y)):
            codebook = Codebook.of_labels(y)
        self.embedding, self.codebook = embedding, codebook
        self.words = None if codebook is None else np.asarray(y)
        if embedding is not None:
            if not hasattr(embedding, "coordinates"):
                raise misplaced("embedding", embedding, "one from `ux.embeddings`")
            x, input_channels = embedding.coordinates(x), "last"
        if codebook is not None:
            y, target_channels = codebook.encode(y), "last"
        inputs, targets = _arrays(x, names[0]), _arrays(y, names[1])
        _check_counts([*inputs.items(), *targets.items()])
        _check_names(grid, "grid", [*inputs, *targets])
        _check_names(target_grid, "target_grid", [*targets])
        given = entries(inputs, input_channels, grid, own=False)
        own = target_grid is not None
        given += entries(targets, target_channels, target_grid if own else grid, own)
        named = isinstance(x, Mapping) or isinstance(y, Mapping)
        sides = lambda spaces: (_side(x, spaces[: len(inputs)]), _side(y, spaces[len(inputs) :]))
        self.domain, self.codomain = sides(spaces_of(given, gaps, named, guess=True))
        self._stated = None
        with contextlib.suppress(InputError):  # a row of numbers need not fit the stated grid
            self._stated = sides(spaces_of(given, gaps, named, guess=False))
        self.x, self.y = (
            self.domain.give([*inputs.values()]),
            self.codomain.give([*targets.values()]),
        )
        self.weights = _weights(weights, len(self))
        self._read_nan(outside)
        self._state_scales(scale)

    @classmethod
    def of_meshes(cls, x: Data, y: Data, ndim: int, **options: Any) -> Self:
        """Samples that each have their own nodes, in any number and order.

        `x[i]` has a row for each node: its `ndim` coordinates, then any input values. `y[i]` has
        the targets at those nodes. Stacked arrays with rows of NaN as padding serve as well. In a
        dictionary, the first input has the coordinates, and any quantity may be plain numbers.
        """
        names, scale = options.pop("names", ("x", "y")), options.pop("scale", None)
        inputs, targets = on_nodes(_named(x, names[0]), _named(y, names[1]), ndim)
        data = cls(np.zeros(len(inputs[0][1])), np.zeros(len(inputs[0][1])), **options)
        data.domain, data.codomain = (
            _side(given, [space for space, _ in side])
            for given, side in ((x, inputs), (y, targets))
        )
        data.x = data.domain.give([samples for _, samples in inputs])
        data.y = data.codomain.give([samples for _, samples in targets])
        data._stated = tuple(
            side.with_factors([equally_weighted(space) for space in side.factors])
            for side in (data.domain, data.codomain)
        )
        data._read_nan(False)
        data._state_scales(scale)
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
        if mask is None or mask.any():
            inputs, targets = _masks.with_masks(self.inputs, self.targets, mask is not None)
            self.domain = self.domain.with_factors(inputs)
            self.codomain = self.codomain.with_factors(targets)
        self._check_values()
        for space, samples in self.targets:
            if space.masked and not space.gaps:
                check_finite(_masks.explained(self.inputs, (space, samples)), space.name, False)

    def _check_values(self) -> None:
        for side, samples in ((self.domain, self.x), (self.codomain, self.y)):
            _masks.check_values(side, side.take(samples))

    def _state_scales(self, scale: str | Mapping[str, str] | None) -> None:
        """`scales` has an entry for each input and then each target; None leaves it to `fit`."""
        given = self.inputs + self.targets
        _check_names(scale, "scale", [space.name for space, _ in given])
        kinds = [scale.get(s.name) if isinstance(scale, Mapping) else scale for s, _ in given]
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
        return self.replace(
            x=self.domain.give([choose(array) for _, array in self.inputs]),
            y=self.codomain.give([choose(array) for _, array in self.targets]),
            weights=self.weights[samples],
            words=None if self.words is None else self.words[samples],
        )

    def replace(self, **attributes: object) -> Self:
        """A copy with other attributes, unchecked. Its statistics are taken anew."""
        other = copy.copy(self)
        vars(other).pop("scalings", None)
        vars(other).update(attributes)
        return other

    def as_stated(self) -> Self:
        """These pairs with nothing read from their values: no rows, masks, scales or volumes."""
        domain, codomain = self._stated or (self.domain, self.codomain)
        return self.replace(domain=domain, codomain=codomain, scales=[()] * len(self.scales))

    def conformed(self, domain: Side, codomain: Side) -> Self:
        """These samples in the spaces of a model, at their own resolution.

        An array on the default grid, the closed unit box, takes the model's layout and bounds.
        """
        x, y = domain.take(self.x), codomain.take(self.y)
        inputs = map(_conformed, domain.factors, x, _found(domain, self.domain))
        targets = map(_conformed, codomain.factors, y, _found(codomain, self.codomain))
        return self.replace(
            x=domain.give(x),
            y=codomain.give(y),
            domain=domain.with_factors(list(inputs)),
            codomain=codomain.with_factors(list(targets)),
            scales=[None] * (len(x) + len(y)),
        )

    def like(self, x: Data, y: Data) -> Self:
        """Other samples, of weight one, in the same spaces and codes."""
        words = None if self.codebook is None else np.asarray(y)
        x = x if self.embedding is None else self.embedding.coordinates(x)
        y = y if self.codebook is None else self.codebook.encode(y)
        arrays, new = [*self.domain.take(x), *self.codomain.take(y)], []
        for array, (space, known) in zip(arrays, self.inputs + self.targets, strict=True):
            array = as_numbers(array, space.name)
            if [n for n in array.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
                raise InputError(
                    f"Expected batches of samples of {space.name!r} of shape {space.shape}, but "
                    f"received {array.shape}."
                )
            if array.shape[1:] != space.shape:  # as loaders add an axis for one channel
                array = array[:].reshape(-1, *space.shape)
            space.to_field(array[:0])  # refuses complex values for a real quantity
            new.append((space.name, array.astype(known.dtype)))
        _check_counts(new)
        arrays, count = [array for _, array in new], len(self.inputs)
        x, y = self.domain.give(arrays[:count]), self.codomain.give(arrays[count:])
        other = self.replace(x=x, y=y, words=words, weights=_weights(None, len(arrays[0])))
        other._check_values()
        return other

    @functools.cached_property
    def scalings(self) -> tuple[Several[Scaling], Several[Scaling]]:
        """The statistics of the inputs and of the targets."""
        found = [
            Scaling.of(mapped(space.to_field, samples), scales or (), space.grid)
            for (space, samples), scales in zip(
                self.inputs + self.targets, self.scales, strict=True
            )
        ]
        return together(found[: len(self.inputs)]), together(found[len(self.inputs) :])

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

    def loaded(self, most: int | None = None) -> Self:
        """These pairs in memory: a spread of at most `most`, and at most 64 MB from a file."""
        size = sum(array.nbytes for _, array in self.inputs + self.targets)
        room = MOST_LOADED // 4 * len(self) // (size or 1)
        most = min(most or len(self), max(room, 2) if self.stored else len(self))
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


def _named(side: Data, name: str) -> Mapping[str, Indexed]:
    if not isinstance(side, Mapping):
        return {name: side}
    if not side or not all(isinstance(key, str) and key and "," not in key for key in side):
        raise InputError("A dictionary of quantities needs one or more names, without commas.")
    return side


def _arrays(side: Data, name: str) -> dict[str, Samples]:
    return {key: as_numbers(values, key) for key, values in _named(side, name).items()}


def _side(given: object, spaces: Sequence[Space[Domain]]) -> Side:
    return Product(tuple(spaces)) if isinstance(given, Mapping) else spaces[0]


def _check_counts(arrays: Sequence[tuple[str, Samples]]) -> None:
    name, first = arrays[0]
    for other, array in arrays:
        if len(array) != len(first):
            raise InputError(
                f"{name!r} has {len(first)} samples but {other!r} has {len(array)} (shapes "
                f"{first.shape} and {array.shape}). The first axis of both must count the same "
                "samples."
            )


def _check_names(option: object, what: str, names: Sequence[str]) -> None:
    if isinstance(option, Mapping) and (unknown := set(option) - set(names)):
        raise InputError(f"`{what}` names {min(unknown)!r}, not one of {', '.join(names)}.")


def _found(known: Side, own: Side) -> list[Space[Domain]]:
    """The factors of `own` in the order of those of `known`."""
    return [own[f.name] for f in known.factors] if isinstance(own, Product) else [own]


def _conformed(known: Space[Domain], samples: Samples, own: Space[Domain]) -> Space[Domain]:
    stated = own.grid.axes and own.grid != Grid(*own.grid.shape)
    space = known.holding(samples.shape[1:], own.grid if stated else None)
    return dataclasses.replace(space, gaps=known.gaps or own.gaps, arrangement=own.arrangement)


def _fields(own: Sequence[Quantity], given: Sequence[tuple[Space[Domain], Samples]]) -> list:
    return [quantity.fields(samples) for quantity, (_, samples) in zip(own, given, strict=True)]


def _is_text(y: Data) -> bool:
    first = y[:1] if isinstance(y, list | tuple | Stored) else y
    return isinstance(next(np.asarray(first).flat, None), str | bytes)


def _weights(weights: Numbers | None, count: int) -> np.ndarray:
    """Sample weights with mean one."""
    given = np.ones(count, np.float32) if weights is None else np.asarray(weights, float)
    if given.shape != (count,) or not (np.all(given >= 0) and 0 < given.sum() < np.inf):
        raise InputError(f"`weights` must be {count} finite numbers ≥ 0, not all of them zero.")
    return (given / given.mean()).astype(np.float32)
