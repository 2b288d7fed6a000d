"""Ensembles of Kuramoto-Sivashinsky forecasts, from 16 points that miss much of each state."""

from collections.abc import Iterator

import numpy as np

from .measure import Options, Row

POINTS, LEADS, MEMBERS = 16, 30, 16


def rows(options: Options) -> Iterator[Row]:
    import jax

    import uapjax as ux

    keys = jax.random.split(jax.random.key(0))
    data = ux.problems.kuramoto_sivashinsky(100, POINTS, key=keys[0], frames=200)
    test = ux.problems.kuramoto_sivashinsky(200, POINTS, key=keys[1], frames=LEADS + 1)
    fit, plain = ux.dynamics.fit(data, members=MEMBERS), ux.dynamics.fit(data).model
    scores = ux.dynamics.evaluate(fit.model, test).ensemble["x"]
    ratios = np.array([own.spread_over_error for own in scores])
    note = f"from {ratios.min():.2f} to {ratios.max():.2f} over {LEADS} lead times"
    yield Row(
        "ensembles: spread over error",
        "greatest distance from 1",
        float(np.abs(ratios - 1).max()),
        {},
        note,
        target=0.15,
    )
    absolute = np.abs(plain.rollout(test.x[:, 0], LEADS) - test.x[:, 1:]).mean(axis=(0, 2))
    crps = np.array([own.crps for own in scores])
    gains, peers = (
        1 - crps / absolute,
        {"deterministic model's mean absolute error": absolute.mean()},
    )
    note = (
        f"{gains.min():.0%} to {gains.max():.0%} lower by lead time; fitted in {fit.seconds:.0f} s"
    )
    yield Row("ensembles: CRPS", "", float(crps.mean()), peers, note)
