"""Several named quantities as one side of a model.

Inside the library such a side is a tuple with an item for each quantity: its field, its grid, its
scaling. A lone item stands for itself, so a network for one quantity never meets a tuple.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeVar

import jax

from ..._errors import InputError
from .._mesh import Domain
from ._space import Space

_Item = TypeVar("_Item")
Several = _Item | tuple[_Item, ...]


def each[Item](items: Several[Item]) -> tuple[Item, ...]:
    """The item of each quantity."""
    return items if isinstance(items, tuple) else (items,)


def together[Item](items: Sequence[Item]) -> Several[Item]:
    """Undo `each`."""
    return items[0] if len(items) == 1 else tuple(items)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Product:
    """The space of dictionaries of named quantities. `product["u"]` is one quantity's `Space`."""

    factors: tuple[Space[Domain], ...]

    @property
    def name(self) -> str:
        return ",".join(factor.name for factor in self.factors)

    @property
    def grid(self) -> Several[Domain]:
        return together([factor.grid for factor in self.factors])

    def __getitem__(self, name: str) -> Space[Domain]:
        for factor in self.factors:
            if factor.name == name:
                return factor
        raise InputError(f"There is no quantity {name!r}, only {self.name}.")

    def take(self, x: object) -> list:
        """The array of each factor. Other entries of the dictionary are left alone."""
        if not isinstance(x, Mapping):
            raise InputError(
                f"Expected a dictionary with the keys {self.name}, not a {type(x).__name__}."
            )
        if missing := [factor.name for factor in self.factors if factor.name not in x]:
            raise InputError(
                f"The quantity {missing[0]!r} is missing: expected {self.name}, but received "
                f"{','.join(map(str, x))}."
            )
        return [x[factor.name] for factor in self.factors]

    def give(self, arrays: Sequence[_Item]) -> dict[str, _Item]:
        """Undo `take`."""
        return {factor.name: array for factor, array in zip(self.factors, arrays, strict=True)}

    def with_factors(self, factors: Sequence[Space[Domain]]) -> "Product":
        return Product(tuple(factors))

    def describe(self, samples: object = None, coding: object = None) -> str:
        """A line for each quantity."""
        arrays = [None] * len(self.factors) if samples is None else self.take(samples)
        lines = (factor.describe(u) for factor, u in zip(self.factors, arrays, strict=True))
        return "\n       ".join(lines)

    def __str__(self) -> str:
        return "; ".join(factor.describe() for factor in self.factors)


Side = Space[Domain] | Product


def single(side: Side, user: str) -> Space:
    """The side as one quantity on a grid, or an error that says that `user` needs one."""
    if isinstance(side, Product) or side.mesh:
        raise InputError(f"{user} needs one array on a grid, but {side.name!r} is {side}.")
    return side  # pyright: ignore[reportReturnType]


def by_factor(side: Side, option: object, what: str) -> list:
    """An option for each factor, from one for all or from a dictionary by name."""
    if not isinstance(option, Mapping):
        return [option] * len(side.factors)
    if unknown := set(option) - {factor.name for factor in side.factors}:
        raise InputError(f"`{what}` names {min(unknown)!r}, but the quantities are {side.name}.")
    return [option.get(factor.name) for factor in side.factors]
