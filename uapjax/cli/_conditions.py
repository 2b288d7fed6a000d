"""What a generative model is conditioned on, read from files: inputs, classes and observations."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import uapjax as ux

from . import _model_files, _reading
from ._outputs import report
from ._reading import Reading


class Conditions(NamedTuple):
    """A number of `cases`, each of which `case` gives. For inputs, `values` has them all."""

    cases: int
    ids: Mapping[str, Any]
    case: Callable[..., Any]
    values: Any = None


def inputs(
    model: Any, path: Path | None, labels: list[str], reading: Reading, extrapolate: bool
) -> Conditions | None:
    """The inputs in the file of --given. A class that --class states replaces the file's."""
    if path is None and not labels:
        if model.classes:
            raise ux.InputError(f"This model needs a class: {_choices(model)}. Give --class.")
        return None
    stated = _stated(model, labels)
    unstated = [name for name in model.classes if name not in stated]
    arrays, ids = {}, {}
    if path is not None:
        arrays, ids = _read_inputs(model, path, reading)
        arrays |= _reading.classes([path], unstated, reading)
    elif unstated or model.inputs.without_classes is not None:
        raise ux.InputError(f"This model is given {model.given_space.name}; add --given.")
    cases = max(map(len, arrays.values()), default=1)
    arrays |= {name: [label] * cases for name, label in stated.items()}
    side = model.given_space
    ordered = [arrays[space.name] for space in side.factors]
    values = side.give(ordered)
    report(model.novelty(values).check(extrapolate))
    return Conditions(cases, ids, lambda i: side.give([u[i] for u in ordered]), values)


def _read_inputs(model: Any, path: Path, reading: Reading) -> tuple[dict[str, Any], Mapping]:
    """The arrays of the inputs that are not classes, by name; and the samples' ids."""
    side = model.inputs.without_classes
    if side is None:
        return {}, {}
    names = [space.name for space in side.factors]
    if model.region is not None:
        found = ux.io.read_inputs(path, like=model.region.domain, **reading)
        return dict(zip(names, model.region.inputs(found.values), strict=True)), found.ids
    if isinstance(side, ux.spaces.Product):
        found = ux.io.read_inputs(path, like=side, **reading)
    else:
        found = ux.io.read_functions(path, like=side, lone=True, **reading)
    if model.embedding is None:
        for own, known in zip(found.space.factors, side.factors, strict=True):
            _reading.require_usual(own, known)
    return dict(zip(names, side.take(found.values), strict=True)), found.ids


def sides_in_files(model: Any) -> tuple[Any, Any]:
    """The spaces of the pairs that a model was learned from."""
    if model.region is not None:
        return model.region.domain, model.region.codomain
    return model.inputs.without_classes, model.space


def _stated(model: Any, texts: list[str]) -> dict[str, Any]:
    """The label of each kind of class, from texts such as LABEL and NAME=LABEL."""
    stated = {}
    for text in texts:
        name, _, word = text.partition("=")
        if name not in model.classes and len(model.classes) == 1:
            name, word = next(iter(model.classes)), text
        labels = model.classes[name].labels if name in model.classes else ()
        matches = [label for label in labels if word in (str(label), _spelled(label))]
        if not matches:
            raise ux.InputError(f"--class {text} is unknown. The model has {_choices(model)}.")
        stated[name] = matches[0]
    return stated


def _spelled(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:.15g}"


def _choices(model: Any) -> str:
    kinds = [
        f"{name}={' or '.join(map(_spelled, book.labels[:20]))}"
        for name, book in model.classes.items()
    ]
    return ", and ".join(kinds) or "no classes"


def _unstrided(space: Any) -> Any:
    """Without the stride of training, which would drop observations. Any resolution will do."""
    return _reading.rearranged(space, stride=(1,))


def observations(model: Any, path: Path, reading: Reading) -> Conditions:
    """Values of the samples themselves. A case with none has no evidence."""
    import numpy as np

    found = ux.io.read_functions(path, like=_unstrided(model.space), lone=True, **reading)
    where = _reading.own_grid(found.space, model.space)

    def case(i: int, noise: float, extrapolate: bool) -> Any:
        y = found.values[i]
        if np.isnan(y).all():
            return None
        return model.observe(y, where, noise, extrapolate=extrapolate)

    return Conditions(len(found.values), found.ids, case)


def readings(
    model: Any,
    path: Path,
    through: Path,
    known: str | None,
    held_out: Path | None,
    reading: Reading,
) -> Conditions:
    """Values of those of an operator's outputs that the file has."""
    operator = _model_files.load(through, generative=False)
    if not isinstance(operator, ux.models.Operator):
        raise ux.InputError(f"{through} is a time step, but --through needs an operator.")
    outputs = operator.codomain.factors
    if len(outputs) > 1:
        outputs = [own for own in outputs if own.name in ux.io.DataFile(path)] or outputs
    by_name = len(operator.codomain.factors) > 1 or known is not None

    def read(space: Any) -> "ux.io.Functions":
        key = space.name if by_name else None
        return ux.io.read_functions(path, key, like=_unstrided(space), lone=True, **reading)

    seen = {space.name: read(space) for space in outputs}
    where = {own.name: _reading.own_grid(seen[own.name].space, own) for own in outputs}
    others = {name: read(space).values for name, space in _named(operator.domain, known).items()}
    counts = {len(u) for u in [*(found.values for found in seen.values()), *others.values()]}
    if len(counts - {1}) > 1:
        raise ux.InputError(f"The arrays of {path} hold different numbers of cases.")
    pairs = held_out and ux.read(held_out, like=operator)

    def case(i: int, noise: float, extrapolate: bool) -> Any:
        values = {name: found.values[i % len(found.values)] for name, found in seen.items()}
        own = {name: u[i % len(u)] for name, u in others.items()}
        return model.observe(
            values,
            where,
            noise,
            through=operator,
            known=own,
            held_out=pairs,
            extrapolate=extrapolate,
        )

    return Conditions(max(counts), next(iter(seen.values())).ids, case)


def _named(domain: Any, names: str | None) -> dict[str, Any]:
    spaces = {space.name: space for space in domain.factors}
    wanted = _reading.listed(names)
    if unknown := set(wanted) - set(spaces):
        raise ux.InputError(
            f"--known names {min(unknown)!r}, but the operator takes {domain.name}."
        )
    return {name: spaces[name] for name in wanted}
