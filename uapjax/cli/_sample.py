import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import uapjax as ux

from . import _options
from ._options import Extrapolate, Float64, Model, Out, Plot, Reading, Resolution, Seed


@_options.reads
def sample(
    model: Model,
    out: Out,
    count: Annotated[int, Option(min=1, help="How many functions to draw.")] = 1,
    resolution: Resolution = None,
    seed: Seed = 0,
    observed: Annotated[
        Path | None, Option(help="Values to condition on; NaN means not observed.")
    ] = None,
    noise: Annotated[float, Option(min=0, help="The deviation of the observations' errors.")] = 0,
    given: Annotated[Path | None, Option(help="Inputs, for a --conditional model.")] = None,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    *,
    reading: Reading,
) -> None:
    """Draw functions from a generative model.

    If --observed or --given holds several functions, the output has --count draws for each.
    """
    import jax
    import numpy as np

    _options.use_float64(float64)
    files = ux.io.list_files([path for path in (observed, given) if path])
    ux.io.check_output(out, model, *files, suffixes=ux.io.FORMATS)
    ux.io.check_replaceable(out, model)
    _options.check_plot(plot, model, out, *files)
    law = _options.load(model, generative=True)
    _options.refuse_meshes(reading, "A law")
    read = lambda path, like: path and ux.io.read_functions(path, like=like, lone=True, **reading)
    # No observation is strided away unasked, since any resolution will do.
    seen = read(observed, _options.rearranged(law.space, stride=(1,)))
    inputs = read(given, law.given_space or law.space)
    if inputs and law.given_space:
        _options.require_usual(inputs.space, law.given_space)
        novelty = law.novelty(inputs.values).check(extrapolate)
        if novelty.unusual.any():
            print(f"warning: {novelty.caution()}", file=sys.stderr)
    cases, ids = _cases([found for found in (inputs, seen) if found])
    onto = None if resolution is None else _options.resized(law.space.grid, resolution)
    key = jax.random.key(seed)
    where = seen and _options.own_grid(seen.space, law.space)

    def draw(i: int) -> np.ndarray:
        y, x = (found and found.values[i % len(found.values)] for found in (seen, inputs))
        evidence = None
        if y is not None and (y == y).any():
            evidence = law.observe(y, where, noise, extrapolate=extrapolate)
        own_key = jax.random.fold_in(key, i) if i else key
        return law.sample(own_key, count, onto=onto, given=x, evidence=evidence, extrapolate=True)

    space, samples = law.space.on(onto or law.space.grid), np.stack([*map(draw, range(cases))])
    if cases == 1:
        values, ids = samples[0], {name: column.repeat(count) for name, column in ids.items()}
    else:
        values, space = samples, _options.rearranged(space, time_axis=None)
    ux.io.write(out, {space.name: values}, space, ids, steps="draw")
    print(f"wrote {out}: {_options.shapes(out, {space.name: values}, {space.name: space})}")
    _options.draw(plot, lambda: ux.plot.samples(samples[0], None, law.space))


def _cases(files: list[Any]) -> tuple[int, Any]:
    """How many functions there are to condition on, and their ids."""
    cases = max((len(found.values) for found in files), default=1)
    if {len(found.values) for found in files} - {1, cases}:
        raise ux.InputError("--observed and --given hold different numbers of functions.")
    named = [found.ids for found in files if found.ids and len(found.values) == cases]
    if len({tuple(next(iter(ids.values()))) for ids in named}) > 1:
        raise ux.InputError("--observed and --given must have the same ids, in the same order.")
    return cases, named[0] if named else {}
