"""One small model of each kind, and interrupted runs, as a released version saves them.

To add a release, run `python tests/released.py tests/files/format-N` with it installed. The data
are saved too, since another processor would round them differently.
"""

import contextlib
import functools
import signal
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import optax

import uapjax as ux
from uapjax import models

WORDS = ["ab", "abba", "baab", "bbb", "aaaa", "abab", "ba", "aab", "bba", "babb"]


def make_arrays():
    rng = np.random.default_rng(0)

    def waves(size):
        t = 2 * np.pi * np.arange(size) / size
        return rng.normal(size=(24, 3)) @ [np.sin(t), np.cos(t), np.sin(2 * t) / 2]

    x, long, numbers = waves(12), waves(256), rng.uniform(1, 2, (24, 2))
    arrays = {
        "x": x,
        "y": np.tanh(np.roll(x, 2, axis=1)),
        "gapped": np.where(np.arange(12) % 6 < 2, np.nan, x),
        "long": long + 0.02 * np.sin(2 * np.pi * 36 * np.arange(256) / 256) * numbers[:, :1],
        "numbers": numbers,
        "nodes": rng.random((24, 9, 3)),
        "frames": np.stack([np.roll(x, i, axis=1) for i in range(4)], axis=1),
        "decades": np.exp(x / 4) * 10 ** (6 * numbers[:, :1]),
        "row": numbers * [1e5, 1e-4],
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def small(preset, **options):
    return functools.partial(preset, width=4, depth=2, **options)


def poisson(f, u, grid):
    return u - ux.physics.laplacian(u, grid) / 40 - f


def fit_models(a):
    pairs, short = ux.Pairs(a["x"], a["y"], "periodic"), {"steps": 10, "checkpoints": None}
    fitted = lambda data, model, **more: ux.fit(data, model, **short, **more).model
    H = ux.embeddings.Distances.spread(WORDS, ux.embeddings.edit_distance, 4)
    meshes = ux.Pairs.of_meshes(a["nodes"], a["nodes"][..., 2] ** 2, 2)
    vectors = ux.Pairs(a["numbers"], a["numbers"][:, 0], input_channels="last")
    body = ux.neurons.mlp([2, 4, 1], key=jax.random.key(0))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "a.npz"), a=a["x"].T, u=a["y"].T, v=a["x"].T ** 2)
        joined = ux.read(path, input="a", target="u,v", sample_axis="last")
    field, law = small(models.fno, modes=3), {"grid": "periodic", **short}
    return {
        "linear": fitted(pairs, "linear"),
        "kernel": fitted(pairs, "kernel", calibration=0.5),
        "spectral": fitted(ux.Pairs(a["long"], a["long"]), small(models.spectral_operator)),
        "fno": fitted(pairs, field),
        "mesh": fitted(meshes, small(models.mesh_operator, modes=2), calibration=0.5),
        "frechet": fitted(pairs, small(models.frechet_network, modes=3)),
        "quasi-polish": fitted(pairs, small(models.quasi_polish_network)),
        "deeponet": fitted(pairs, small(models.deeponet, vectors=3)),
        "pod-deeponet": fitted(pairs, small(models.pod_deeponet)),
        "pca-net": fitted(pairs, small(models.pca_net)),
        "classes": fitted(ux.Pairs(a["x"], np.where(a["x"][:, 0] > 0, "up", "down")), "kernel"),
        "words": fitted(ux.Pairs(WORDS, [w.count("a") for w in WORDS], embedding=H), "linear"),
        "vectors": fitted(vectors, models.vector_operator(body, vectors)),
        "joined": fitted(joined, "kernel"),
        "physics": ux.physics.fit(poisson, a["x"], model=field, **law).model,
        "stepper": ux.dynamics.fit(
            a["frames"], field, parameters=a["numbers"], history=2, conserve_mean=True, **law
        ).model,
        "law-bochner": ux.diffusion.fit(a["x"][:, ::3], **law).model,
        "law-frechet": ux.diffusion.fit(a["x"][:, ::6], "frechet", **law).model,
        "law-field": ux.diffusion.fit(a["x"], field, **law).model,
        "law-conditional": ux.diffusion.fit(pairs, field, **short).model,
    }


def outputs(name, model, a):
    """What a model computes, by a name for each way of asking."""
    if name == "stepper":
        return {"rollout": model.rollout(a["frames"][:3, :2], 3, a["numbers"][:3])}
    if name.startswith("law"):
        given = a["x"][0] if name == "law-conditional" else None
        return {"sample": model.sample(jax.random.key(1), 3, given=given)}
    inputs = {"spectral": a["long"], "mesh": a["nodes"], "vectors": a["numbers"], "words": WORDS}
    x = inputs.get(name, a["x"])[:3]
    found = {"predict": model.predict(x), "call": np.asarray(model(x[0]))}
    if name in ("linear", "fno"):
        found |= {"gaps": model.predict(a["gapped"][:3]), "coarse": model.predict(x[:, ::2])}
    if model.bands is not None:
        found["bands"] = np.stack(model.predict_bands(x, 0.8))
    return found


def runs(a):
    """Calls that take the options of `fit`."""
    pairs, long = ux.Pairs(a["x"], a["y"], "periodic"), ux.Pairs(a["long"], a["long"], "periodic")
    field, periodic = small(models.fno, modes=3), {"grid": "periodic"}
    dense, call = small(models.pca_net), functools.partial
    meshes = ux.Pairs.of_meshes(a["nodes"], a["nodes"][..., 2] ** 2, 2)
    return {
        "default": call(ux.fit, ux.Pairs(a["x"][:, ::3], a["y"][:, ::3], "periodic"), "spectral"),
        "bound": call(ux.fit, long, small(models.spectral_operator)),
        "soap": call(ux.fit, pairs, call(models.pca_net, width=10, depth=2), symmetries="shift:0"),
        "decades": call(ux.fit, ux.Pairs(a["x"], a["decades"]), dense),
        "row": call(ux.fit, ux.Pairs(a["row"], a["y"]), dense),
        "gaps": call(ux.fit, ux.Pairs(a["gapped"], a["gapped"] ** 2), field),
        "mesh": call(ux.fit, meshes, small(models.mesh_operator, modes=2)),
        "stepper": call(ux.dynamics.fit, a["frames"], field, parameters=a["numbers"], **periodic),
        "physics": call(ux.physics.fit, poisson, a["x"], data=pairs[:4], model=field),
        "law": call(ux.diffusion.fit, a["x"], field, **periodic),
    }


def run_options(name, folder=None, **more):
    """Mostly Adam, since SOAP amplifies another machine's rounding."""
    own = {} if name == "soap" else {"optimiser": optax.adam(1e-2)}
    return {"steps": 20, "checkpoints": ux.training.Checkpoints(folder, **more), **own}


def interrupt(record):
    if record.steps >= 8:
        signal.raise_signal(signal.SIGINT)


def main(folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    arrays, found = make_arrays(), {}
    for name, model in fit_models(arrays).items():
        ux.save(folder / f"{name}.uap", model)
        found |= {f"{name}/{way}": y for way, y in outputs(name, model, arrays).items()}
    for name, run in runs(arrays).items():
        found[f"run/{name}"] = [r.validation for r in run(**run_options(name)).history]
        with contextlib.suppress(KeyboardInterrupt):
            run(**run_options(name, folder / f"{name}.checkpoint"), progress=interrupt)
    np.savez_compressed(folder / "data.npz", **arrays)
    np.savez_compressed(folder / "results.npz", **found)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
