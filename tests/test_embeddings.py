import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux
from uapjax.embeddings import (
    Coefficients,
    Distances,
    Integrals,
    Joint,
    Path,
    Principal,
    Sensors,
    edit_distance,
    numbers,
    unseparated,
)
from uapjax.spaces import Axis, Codebook, Cosine, Grid, Lp, Sobolev, bochner_norm, fill_gaps


def test_known_answers(x64):
    np.testing.assert_allclose(numbers(3)(np.array([1.0, 0, -1])), [0.75, 0.25, 1 / 12])
    assert numbers(16).truncation_bound == pytest.approx(0.24614535, abs=1e-8)
    assert bochner_norm([[3, 4], [0, 0]], Grid()) == pytest.approx(3.5355339)
    assert bochner_norm([[3, 4], [0, 1]], Grid(), p=1, weights=[1, 3]) == pytest.approx(2)


@given(st.integers(0, 1000))
def test_images_lie_in_the_cube_and_truncation_is_bounded(seed):
    u, grid = 100 * np.random.default_rng(seed).normal(size=64), Grid(64)
    short, long = Coefficients(Cosine(5), grid=grid), Coefficients(Cosine(40), grid=grid)
    image = np.asarray(long(u))
    assert np.all((image >= 0) & (image <= 1 / np.arange(1, 41)))
    assert np.linalg.norm(image - np.pad(short(u), (0, 35))) <= short.truncation_bound < 5**-0.5


def test_field_embeddings_see_the_function_not_the_samples():
    def sample(size):
        return np.cos(np.pi * np.linspace(0, 1, size))

    gapped = np.where(np.arange(200) % 7 == 3, np.nan, sample(200))
    for u in (sample(30), gapped):
        np.testing.assert_allclose(
            Coefficients(Cosine(3), grid=Grid(9)).functionals(u), [0, 0.5**0.5, 0], atol=1e-4
        )
        np.testing.assert_allclose(
            Sensors([1 / 3, 1], grid=Grid(9)).coordinates([u]), [[0.5, -1]], atol=1e-3
        )


@pytest.mark.parametrize("period", [None, 3.0])
def test_gaps_are_filled_as_numpy_interpolates(period, rng):
    t = np.sort(rng.uniform(0, 2.5, 40))
    u = np.where(rng.random((40, 5)) < 0.5, np.nan, rng.normal(size=(40, 5)))
    expected = [
        np.interp(t, t[column == column], column[column == column], period=period) for column in u.T
    ]
    np.testing.assert_allclose(fill_gaps(u, Grid(Axis.at(t, period=period))).T, expected, atol=1e-4)


def test_principal_components_keep_the_metric(rng):
    grid = Grid(Axis.at(np.linspace(0, 1, 50) ** 1.5))
    fields = np.asarray(Cosine(6).synthesise(rng.normal(size=(6, 30)), grid)).T[..., None]
    for order, norm in (
        (0, Lp()),
        (1, lambda u, g: (Sobolev()(u, g) ** 2 - Lp()(u, g) ** 2) ** 0.5),
    ):
        z = Principal.of(fields, grid, 20, order).coordinates(fields)
        ratios = [
            np.linalg.norm(z[i] - z[0]) / norm(fields[i] - fields[0], grid) for i in range(1, 6)
        ]
        np.testing.assert_allclose(ratios, ratios[0], rtol=0.02 if order else 1e-4)


def test_measures_paths_and_products():
    moments = Integrals(lambda p: jnp.concat([p, p**2], axis=1), ndim=1, weighted=True)
    clouds, paths = [[[1, 2], [3, 0.5]], [[2, 1]]], [[[1, 4], [0, 0], [0.5, np.nan]], [[0.2, 7]]]
    H = Joint(moments, Path([0.25, 2.0]), numbers(1))
    inputs = list(zip(clouds, paths, [5.0, 6.0], strict=True))
    expected = [[3.5, 6.5, 1, 4, 5], [2, 4, 7, 7, 6]]
    np.testing.assert_allclose(H.coordinates(inputs), expected, atol=1e-6)
    np.testing.assert_allclose(H.images(inputs)[0], H(inputs[0]), atol=1e-6)


def test_distances_for_arrays_and_strings():
    H = Distances(np.array([[0.0, 0], [3, 4]]), lambda a, b: jnp.abs(a - b).sum())
    np.testing.assert_allclose(
        jax.jit(lambda x: H(x))(jnp.array([0.0, 1])), [1 / 2, 6 / 7 / 2], 1e-6
    )
    H = Distances.spread(["ab", "abc", "xyzw", "ab"], edit_distance, 9)
    assert H.objects == ("ab", "xyzw", "abc")
    np.testing.assert_allclose(H.functionals("b"), [1, 4, 2])


def test_chunks_and_later_calls_share_one_compilation(max_traces, monkeypatch, rng):
    @max_traces(n=1)
    def metric(a, b):
        return jnp.abs(a - b).sum()

    # Chunks of four samples, which do not divide the ten.
    monkeypatch.setattr("uapjax.embeddings._base._CHUNK_VALUES", 36)
    for _ in range(2):
        anchors, samples = rng.normal(size=(3, 2)), rng.normal(size=(10, 2))
        found = Distances(anchors, metric).coordinates(samples)
        chex.assert_shape(found, (10, 3))
        expected = np.abs(samples[:, None] - anchors[None]).sum(axis=-1)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_diagnostic_finds_what_a_truncation_merges():
    t = np.linspace(0, 1, 65)
    samples = np.array([t, 1 - t, t + np.cos(9 * np.pi * t), t])
    assert unseparated(Coefficients(Cosine(6), grid=Grid(65)), samples) == [(0, 2)]
    assert unseparated(Coefficients(Cosine(12), grid=Grid(65)), samples) == []


def test_the_nearest_codeword_is_the_first_in_a_tie():
    book = Codebook.of(np.array([[1.0], [-1], [0]]), numbers(1))
    assert [int(book.nearest([code])) for code in (0.625, 0.6, 0.0)] == [0, 2, 1]


def nearest_neighbours(distances, y):
    """The predictions of k nearest neighbours, for several k."""
    return [y[np.argsort(distances, axis=1)[:, :k]].mean(axis=1) for k in (1, 3, 10, 30)]


@pytest.mark.long
def test_a_functional_of_point_clouds_beats_nearest_neighbours(rng):
    clouds = [rng.beta(*rng.uniform(0.5, 4, 2), size=(rng.integers(10, 80), 2)) for _ in range(500)]
    y = np.array([np.sqrt(np.linalg.det(np.cov(cloud.T, bias=True))) for cloud in clouds])
    H = Integrals(ux.spaces.Tensor(*[ux.spaces.Legendre(4)] * 2), ndim=2)
    model = ux.fit(ux.Pairs(clouds[:400], y[:400], embedding=H), "kernel").model
    angles = np.linspace(0, np.pi, 8, endpoint=False)
    slices = np.array(
        [
            np.quantile(
                c @ [np.cos(angles), np.sin(angles)], np.arange(0.05, 1, 0.1), axis=0
            ).ravel()
            for c in clouds
        ]
    )
    wasserstein = np.linalg.norm(slices[400:, None] - slices[:400], axis=-1)
    best = min(np.std(guess - y[400:]) for guess in nearest_neighbours(wasserstein, y[:400]))
    assert np.std(model.predict(clouds[400:]) - y[400:]) < best / 2
    assert model(clouds[400]) == pytest.approx(model.predict(clouds[400:401])[0], abs=1e-3)


@pytest.mark.long
def test_a_functional_of_strings_beats_nearest_neighbours(rng, tmp_path):
    words = ["".join(rng.choice(list("acgt"), rng.integers(4, 13))) for _ in range(400)]
    y = np.array([word.count("g") + word.count("c") - word.count("aa") for word in words], float)
    H = Distances.spread(words[:300], edit_distance, 100)
    ux.save(tmp_path / "m.uap", ux.fit(ux.Pairs(words[:300], y[:300], embedding=H), "kernel").model)
    distances = Distances(words[:300], edit_distance).coordinates(words[300:])
    best = min(np.mean((guess - y[300:]) ** 2) for guess in nearest_neighbours(distances, y[:300]))
    assert np.mean((ux.load(tmp_path / "m.uap").predict(words[300:]) - y[300:]) ** 2) < 0.8 * best


@pytest.mark.long
def test_outputs_in_a_metric_space(rng):
    words, x = ["a", "abb", "abbccc"], rng.uniform(0, 3, (200, 1))
    book, y = Codebook.of(words, Distances(words, edit_distance)), [words[int(v)] for v in x[:, 0]]
    model = ux.fit(ux.Pairs(x, y, codebook=book), "kernel").model
    assert model.predict([[0.5], [1.5], [2.5]]).tolist() == words


@pytest.mark.parametrize("kind", ["embedding", "head"])
def test_a_basis_from_some_samples_holds_classes_that_take_turns(kind, rng, monkeypatch):
    for module in ("embeddings._fields", "heads._bochner"):
        monkeypatch.setattr(f"uapjax.{module}._MOST_VALUES", 100 * 16)
    grid = ux.Grid(16, layout="periodic")
    waves = np.stack([f(2 * np.pi * np.arange(16) / 16) for f in (np.sin, np.cos)])
    amplitudes = np.repeat(rng.normal(size=50), 4) * np.tile([1, 1, -1, -1], 50)
    fields = (amplitudes[:, None] * np.tile(waves, (100, 1)))[..., None]
    if kind == "head":
        z = ux.heads.PODHead.of(fields, grid, 2).coefficients(fields)
    else:
        z = ux.embeddings.Principal.of(fields, grid, 2).coordinates(fields, grid)
    sizes = np.linalg.svd(z, compute_uv=False)
    assert len(sizes) == 2
    assert sizes[1] > sizes[0] / 2
