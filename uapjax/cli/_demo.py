from pathlib import Path
from typing import Annotated

from typer import Option

import uapjax as ux

from ._figures import check_plot, draw


def demo(
    out: Annotated[Path, Option(help="The picture to write.")] = Path("demo.png"),
    samples: Annotated[int, Option(min=2, help="How many pairs to train on.")] = 1000,
    steps: Annotated[int, Option(min=1, help="How many steps to train for.")] = 1200,
) -> None:
    """Learn Darcy flow at 64², test at 64² and 128², and save a picture."""
    import jax

    check_plot(out)
    data_key, test_key, fit_key = jax.random.split(jax.random.key(0), 3)
    print("Generating Darcy flow: permeability to pressure.", flush=True)
    data = ux.problems.darcy(samples, 64, key=data_key)
    tests = [ux.problems.darcy(min(samples, 50), n, key=test_key) for n in (64, 128)]
    print(data, flush=True)
    with ux.training.ProgressBar() as bar:
        result = ux.fit(data, steps=steps, key=fit_key, progress=bar)
    print(result)
    for test in tests:
        print(f"test at {test.domain.grid}: {ux.evaluate(result.model, test)}")
    draw(out, lambda: ux.plot.predictions(result.model, tests))
    print(f"wrote {out}")
