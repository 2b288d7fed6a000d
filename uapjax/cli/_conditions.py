"""What a generative model is conditioned on, read from files: inputs, classes and observations."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import uapjax as ux

from . import _options
from ._options import Reading

Evaluations = Annotated[
    int | None,
    Option(min=1, help="For a law: the network's runs for a sample. More are slower and truer."),
]


class Conditions(NamedTuple):
    """`case` gives one of the `cases`. Inputs also come all together, as `values`."""

    cases: int
    ids: Mapping[str, Any]
    case: Callable[..., Any]
    values: Any = None


def classes(paths: list[Path], names: Iterable[str], reading: Reading) -> dict[str, Any]:
    """The labels in the arrays or columns of these names."""
    kept = {name: reading[name] for name in ("limit", "header", "decimal") if name in reading}
    return {name: ux.io.read_functions(paths, name, **kept).values[:] for name in names}


def inputs(
    law: Any, path: Path | None, labels: list[str], reading: Reading, extrapolate: bool
) -> Conditions | None:
    """From --given, and from --class for the classes that it states."""
    if path is None and not labels:
        if law.classes:
            raise ux.InputError(f"This model needs a class: {_choices(law)}. Give --class.")
        return None
    side, stated, arrays, ids = law.inputs.without_classes, _stated(law, labels), {}, {}
    missing = [name for name in law.classes if name not in stated]
    if path is None and (side is not None or missing):
        raise ux.InputError(f"This model is given {law.given_space.name}; add --given.")
    if path is not None and side is not None and law.region is not None:
        found = ux.io.read_inputs(path, like=law.region.domain, **reading)
        names = [space.name for space in side.factors]
        arrays, ids = dict(zip(names, law.region.inputs(found.values), strict=True)), found.ids
    elif path is not None and side is not None:
        found = _read(path, side, reading)
        if law.embedding is None:
            for own, known in zip(found.space.factors, side.factors, strict=True):
                _options.require_usual(own, known)
        names = [space.name for space in side.factors]
        arrays, ids = dict(zip(names, side.take(found.values), strict=True)), found.ids
    arrays |= classes([path], missing, reading) if path else {}
    cases = max(map(len, arrays.values()), default=1)
    arrays |= {name: [label] * cases for name, label in stated.items()}
    ordered = [arrays[space.name] for space in law.given_space.factors]
    novelty = law.novelty(values := law.given_space.give(ordered)).check(extrapolate)
    if novelty.unusual.any():
        print(f"warning: {novelty.caution()}", file=sys.stderr)
    return Conditions(cases, ids, lambda i: law.given_space.give([u[i] for u in ordered]), values)


def sides_in_files(law: Any) -> tuple[Any, Any]:
    """The spaces of the pairs that a law was learned from."""
    if law.region is not None:
        return law.region.domain, law.region.codomain
    return law.inputs.without_classes, law.space


def _read(path: Path, side: Any, reading: Reading) -> "ux.io.Inputs | ux.io.Functions":
    if isinstance(side, ux.spaces.Product):
        return ux.io.read_inputs(path, like=side, **reading)
    return ux.io.read_functions(path, like=side, lone=True, **reading)


def _stated(law: Any, texts: list[str]) -> dict[str, Any]:
    stated = {}
    for text in texts:
        name, _, word = text.partition("=")
        if name not in law.classes and len(law.classes) == 1:
            name, word = next(iter(law.classes)), text
        labels = law.classes[name].labels if name in law.classes else ()
        if not (matches := [label for label in labels if word in (str(label), _spelled(label))]):
            raise ux.InputError(f"--class {text} is unknown. The model has {_choices(law)}.")
        stated[name] = matches[0]
    return stated


def _spelled(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:.15g}"


def _choices(law: Any) -> str:
    kinds = [
        f"{name}={' or '.join(map(_spelled, book.labels[:20]))}"
        for name, book in law.classes.items()
    ]
    return ", and ".join(kinds) or "no classes"


def _unstrided(space: Any) -> Any:
    """No observation is strided away unasked, since any resolution will do."""
    return _options.rearranged(space, stride=(1,))


def observations(law: Any, path: Path, reading: Reading) -> Conditions:
    """Values of the samples themselves. A case with none has no evidence."""
    found = ux.io.read_functions(path, like=_unstrided(law.space), lone=True, **reading)
    where = _options.own_grid(found.space, law.space)

    def case(i: int, noise: float, extrapolate: bool) -> Any:
        y = found.values[i]
        return law.observe(y, where, noise, extrapolate=extrapolate) if (y == y).any() else None

    return Conditions(len(found.values), found.ids, case)


def readings(
    law: Any, path: Path, through: Path, known: str | None, held_out: Path | None, reading: Reading
) -> Conditions:
    """Values of those of an operator's outputs that the file has."""
    operator = _options.load(through, generative=False)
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
    where = {own.name: _options.own_grid(seen[own.name].space, own) for own in outputs}
    others = {name: read(space).values for name, space in _named(operator.domain, known).items()}
    counts = {len(u) for u in [*(found.values for found in seen.values()), *others.values()]}
    if len(counts - {1}) > 1:
        raise ux.InputError(f"The arrays of {path} hold different numbers of cases.")
    pairs = held_out and ux.read(held_out, like=operator)

    def case(i: int, noise: float, extrapolate: bool) -> Any:
        values = {name: found.values[i % len(found.values)] for name, found in seen.items()}
        own = {name: u[i % len(u)] for name, u in others.items()}
        options = {"through": operator, "known": own, "held_out": pairs, "extrapolate": extrapolate}
        return law.observe(values, where, noise, **options)

    return Conditions(max(counts), next(iter(seen.values())).ids, case)


def _named(domain: Any, names: str | None) -> dict[str, Any]:
    spaces = {space.name: space for space in domain.factors}
    wanted = [name.strip() for name in names.split(",")] if names else []
    if unknown := set(wanted) - set(spaces):
        raise ux.InputError(
            f"--known names {min(unknown)!r}, but the operator takes {domain.name}."
        )
    return {name: spaces[name] for name in wanted}
