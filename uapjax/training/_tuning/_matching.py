"""Finding a model's quantities among those of new pairs, which may have more."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from ..._errors import InputError
from ...models import Operator
from ...spaces import Domain, Nodes, Pairs, Scale, Scales, Side, Space, each
from .._evaluation._evaluate import conformed
from .._evaluation._trained_on import fingerprints

# What an array is called if its user gave it no name.
_UNNAMED = ("x", "y")


class Place(NamedTuple):
    """One channel of one of the arrays on a side of the new pairs."""

    array: int
    channel: int


# For each of the model's arrays on one side, the place of each of its channels.
Places = list[list[Place]]


@dataclasses.dataclass(frozen=True)
class Match:
    """`outline` is the model with the spaces of the new pairs. It only serves to conform pairs."""

    model: Operator
    outline: Operator
    inputs: Places
    targets: Places

    @classmethod
    def of(cls, model: Operator, data: Pairs) -> Self:
        known, own = (model.domain, model.codomain), (data.domain, data.codomain)
        if all(map(_is_same, known, own)):
            sides = [_renamed(*pair) for pair in zip(known, own, strict=True)]
            places = [_in_order(side) for side in known]
        else:
            places = list(map(_places, known, own, ("input", "target")))
            sides = _on_known_grids(known, own, places)
        return cls(model, dataclasses.replace(model, domain=sides[0], codomain=sides[1]), *places)

    def pairs(self, data: Pairs) -> Pairs:
        """The pairs in those spaces and on the model's scales. New quantities keep their own."""
        result = conformed(self.outline, data)
        if self.model.codebook is not None and self.model.codebook.embedding is None:
            _check_classes(result)
        stated, count = data.scales, len(data.inputs)
        model, scales = self.model, []
        for side, own, given, scalings, places in (
            (result.domain, data.domain, stated[:count], model.input_scaling, self.inputs),
            (result.codomain, data.codomain, stated[count:], model.target_scaling, self.targets),
        ):
            by_name = {space.name: kinds for space, kinds in zip(own.factors, given, strict=True)}
            for array, space in enumerate(side.factors):
                known = _known_scales(each(scalings), places, array)
                # A lone array may have taken the model's name for it.
                kinds = given[0] if len(given) == 1 else by_name.get(space.name)
                scales.append(_scales(space, known, kinds))
        return result.replace(scales=scales)

    def count_trained_on(self, data: Pairs) -> int:
        """How many of some `pairs` the model was trained on, going by its own quantities alone."""
        if (record := self.model.trained_on) is None:
            return 0
        data, arrays = conformed(self.outline, data), []
        for side, given, places in (
            (self.model.domain, data.inputs, self.inputs),
            (self.model.codomain, data.targets, self.targets),
        ):
            fields = [space.to_field(samples[:]) for space, samples in given]
            for space, own in zip(side.factors, places, strict=True):
                channels = [fields[place.array][..., place.channel] for place in own]
                arrays.append(space.from_field(np.stack(channels, axis=-1)))
        return record.count(fingerprints(arrays, record.wide))


def _check_classes(data: Pairs) -> None:
    """A class that the model lacks has a code of zeros, and could never be predicted."""
    if (unknown := ~data.y.any(axis=1)).any() and data.words is not None:
        raise InputError(
            f"The model has no class {str(data.words[unknown][0])!r}, and fine-tuning cannot add "
            "one. Fit a new model on the old and the new samples together."
        )


def _names(side: Side) -> list[str]:
    return [name for space in side.factors for name in space.parts]


def _is_same(known: Side, own: Side) -> bool:
    """Whether the pairs have the model's arrays and no others, and no mask that it lacks."""
    if isinstance(known, Space) and isinstance(own, Space):
        is_renamed = not set(_names(own)) & set(_names(known)) and own.channels == known.channels
        is_same = _names(own) == _names(known) or len(_names(own)) == 1 or is_renamed
        return is_same and not _gains_mask(known, own)
    if isinstance(known, Space) or isinstance(own, Space):
        return False
    if {space.name for space in known.factors} != {space.name for space in own.factors}:
        return False
    return not any(_gains_mask(space, own[space.name]) for space in known.factors)


def _gains_mask(known: Space[Domain], own: Space[Domain]) -> bool:
    return own.masked and not (known.masked or known.gaps)


def _renamed(known: Side, own: Side) -> Side:
    """So that the tuned model reads files like the new ones."""
    if isinstance(known, Space) and isinstance(own, Space) and own.name not in _UNNAMED:
        return dataclasses.replace(known, name=own.name, widths=own.widths)
    return known


def _in_order(side: Side) -> Places:
    return [[Place(i, c) for c in range(space.channels)] for i, space in enumerate(side.factors)]


def _places(known: Side, own: Side, role: str) -> Places:
    """By name. A lone quantity with no name, or beside no other, is the first of the new ones."""
    if (
        isinstance(known, Space)
        and _is_same(known, own)
        and known.channels == own.factors[0].channels
    ):
        return _in_order(known)
    homes = {
        name: [Place(i, channel) for channel in range(channels.start, channels.stop)]
        for i, space in enumerate(own.factors)
        for name, channels in space.parts.items()
        if not space.geometry
    }
    names = [name for space in known.factors if not space.geometry for name in space.parts]
    if len(names) == 1 and homes and (names[0] in _UNNAMED or len(homes) == 1):
        homes.setdefault(names[0], next(iter(homes.values())))
    places = []
    for space in known.factors:
        if space.geometry:
            array = _same_geometry(space, own)
            places.append([Place(array, channel) for channel in range(space.channels)])
            continue
        places.append([])
        for name, channels in space.parts.items():
            if name not in homes:
                raise InputError(
                    f"The model has the {role} {name!r}, but the new data has only {own.name}. "
                    "Fine-tuning may add quantities, but needs all of the model's, by their names."
                )
            found = own.factors[homes[name][0].array]
            count = channels.stop - channels.start
            if (len(homes[name]), _kind(found)) != (count, _kind(space)):
                raise InputError(
                    f"The model's {role} {space.part(name).describe()} does not match the new "
                    f"data's {found.describe()}. Give anything that you add a name of its own."
                )
            places[-1] += homes[name]
        if len({own.factors[place.array].grid for place in places[-1]}) > 1:
            raise InputError(f"The model has {space.name} on one grid, but the new data does not.")
    return places


def _kind(space: Space[Domain]) -> tuple[int, int, bool]:
    return space.grid.ndim, space.mesh, space.complex


def _same_geometry(known: Space[Domain], own: Side) -> int:
    """The array that holds the same points: the nodes, or the target points."""
    for i, space in enumerate(own.factors):
        grids = space.grid, known.grid
        if space.geometry and len({isinstance(g, Nodes) and g.queries for g in grids}) == 1:
            return i
    raise InputError(f"The model's input {known.describe()} has no match in the new data.")


def _on_known_grids(
    known: tuple[Side, Side], own: tuple[Side, Side], places: list[Places]
) -> list[Side]:
    """The new spaces, each with the model's layout and bounds if it shares a grid with a match."""
    grids, geometries = {}, {}
    for old, new, found in zip(known, own, places, strict=True):
        for space, (first, *_) in zip(old.factors, found, strict=True):
            match = new.factors[first.array]
            grids[match.grid] = space.grid
            if space.geometry:  # the model's features of a mesh, and no others
                geometries[match] = dataclasses.replace(space, name=match.name)
    moved = lambda space: geometries.get(space) or space.on(grids.get(space.grid, space.grid))
    return [side.with_factors([moved(space) for space in side.factors]) for side in own]


def _known_scales(scalings: tuple, places: Places, array: int) -> dict[int, Scale]:
    """By channel of a new array, the scales that the model has. A constant on none is free."""
    known = {}
    for scaling, own in zip(scalings, places, strict=True):
        if scaling.scales or any(scaling.deviation):
            scales = scaling.scales or [Scale()] * len(own)
            known |= {p.channel: s for p, s in zip(own, scales, strict=True) if p.array == array}
    return known


def _scales(space: Space[Domain], known: dict[int, Scale], stated: Scales | None) -> Scales | None:
    if not known:
        return stated
    scales = stated or [Scale()] * space.channels
    if stated is not None and any(scales[c].kind != own.kind for c, own in known.items()):
        kinds = " and ".join(dict.fromkeys(own.kind for own in known.values()))
        raise InputError(
            f"The model has {space.name!r} on the {kinds} scale, which fine-tuning keeps. Leave "
            "out its --scale (`scale=` in Python)."
        )
    scales = tuple(known.get(channel, scale) for channel, scale in enumerate(scales))
    return scales if any(scale.kind != "linear" for scale in scales) else ()
