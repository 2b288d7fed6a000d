import functools

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux
from uapjax import _host
from uapjax.spaces import Scaling, Stored
from uapjax.training import fingerprints
from uapjax.training._loop._feeds import feed_of
from uapjax.training._selection._hashes import hashes

small = functools.partial(ux.models.spectral_operator, width=8, depth=1, modes=5)
OPTIONS = {"steps": 40, "optimiser": optax.adam(1e-2)}


def stored(array, largest=None):
    def read(rows):
        assert np.all(np.diff(rows) > 0)
        assert largest is None or len(rows) <= largest
        return array[rows]

    return Stored(read, len(array))


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("uapjax._host._stored._PART", 2**11)
    monkeypatch.setattr("uapjax.spaces._data._pairs.MOST_LOADED", 2**14)
    monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 2**14)
    small = _host.sizes()._replace(streamed_bytes=2**12)
    monkeypatch.setattr("uapjax.training._loop._feeds.sizes", lambda: small)


@given(st.lists(st.integers(-9, 8), max_size=12))
def test_stored_indexes_as_an_array_does(rows):
    array = np.arange(54.0).reshape(18, 3)
    np.testing.assert_array_equal(
        stored(array).subset(np.s_[::-2]).map(np.sqrt)[rows], array[::-2][rows] ** 0.5
    )


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_statistics_by_parts(scale, rng, little_memory):
    u = 1e6 + rng.normal(size=(90, 20, 2)) * np.linspace(0, 5, 90)[:, None, None]
    u[rng.random(u.shape) < 0.1], u[:20, :, 0] = np.nan, np.nan
    found = Scaling.of(stored(scale * u, 8))
    np.testing.assert_allclose(found.mean, scale * np.nanmean(u, (0, 1)), 1e-12)
    np.testing.assert_allclose(found.deviation, scale * np.nanstd(u, (0, 1)), 1e-8)


@pytest.mark.long
def test_a_streamed_fit_is_the_fit_in_memory(heat, little_memory):
    data = heat(200, 16)
    lazy = ux.Pairs(stored(data.x, 64), stored(data.y, 64), "periodic")
    streamed, loaded = (ux.fit(pairs, small, **OPTIONS).model for pairs in (lazy, data))
    assert eqx.tree_equal(streamed.network, loaded.network, atol=1e-6)
    assert ux.evaluate(streamed, lazy).rmse == pytest.approx(ux.evaluate(loaded, data).rmse, 1e-4)
    np.testing.assert_allclose(
        streamed.predict(lazy.x)[50:90], loaded.predict(data.x)[50:90], atol=1e-5
    )
    assert ux.fit(lazy, calibration=0.2).validation.relative_l2 < 1e-3


def test_fingerprints_ignore_precision_and_how_zero_is_spelled():
    spelled = np.array([[1.5, -0.0, np.nan, -1e-80, 0.1]])
    assert fingerprints([spelled]) == fingerprints([np.float32([[1.5, 0, 0, 0, 0.1]])])
    assert fingerprints([spelled]) != fingerprints([np.float32([[1.5, 0, 0, 1, 0.1]])])


def test_a_fault_deep_in_a_file_is_found(little_memory):
    x = np.ones((300, 8))
    x[277, 2] = np.inf
    with pytest.raises(ux.InputError, match=r"index \(277, 2\)"):
        ux.Pairs(stored(x), stored(x))


@given(count=st.integers(1, 50), size=st.integers(1, 70), step=st.integers(0, 10**6))
def test_each_epoch_has_every_sample_once(count, size, step):
    feed = feed_of(np.arange(count), size, jax.random.key(0), None)
    order = feed(step).order
    np.testing.assert_array_equal(order[3:], feed(step + 3).order[:-3])
    epochs = order.ravel()[-step * size % count :][: 4 * count].reshape(4, count)
    assert (np.sort(epochs, axis=1) == np.arange(count)).all()


@pytest.mark.long
def test_a_loader_trains_on_all_but_the_held_out_pairs(heat):
    data, held = heat(100, 16), heat(10, 16, seed=1)
    loader = [{"x": data.x[i : i + 7, None], "y": data.y[i : i + 7]} for i in range(0, 100, 7)]
    options = OPTIONS | {"steps": 150}
    result = ux.fit(
        data[:20], small, batches=[*loader, (held.x, held.y)], validation=held, **options
    )
    alone = ux.fit(data[:20], small, batches=loader, validation=held, **options)
    assert eqx.tree_equal(result.model, alone.model)
    assert result.validation.relative_l2 < 0.2


@pytest.mark.long
def test_a_generator_that_ends_keeps_its_training(heat):
    data = heat(100, 16)
    with pytest.warns(UserWarning, match="ran out after 12 steps"):
        result = ux.fit(
            data, small, batches=iter([(data.x, data.y)]), validation=heat(5, 16, 1), **OPTIONS
        )
    assert result.history[-1].steps == 12


@pytest.mark.parametrize("channels", ["first", "last"])
def test_one_reading_serves_checks_hashes_and_scaling(channels, rng, monkeypatch):
    monkeypatch.setattr("uapjax._host._stored._PART", 2**15)
    monkeypatch.setattr("uapjax._host._measures.CACHED", 2**13)
    x = rng.normal(size=(200, 2, 300)) * [[[1], [50]]] + [[[0], [1e3]]]
    x[rng.random(x.shape) < 0.05], x[7], x[9, 0, 0] = np.nan, x[150], -0.0
    x = x if channels == "first" else x.swapaxes(1, 2)
    y, readings = np.float32(x**2), np.zeros(len(x))

    def read(rows):
        readings[rows] += 1
        return x[rows]

    options = {"input_channels": channels, "target_channels": channels, "gaps": True}
    some = rng.permutation(len(x))[:170]
    lazy = ux.Pairs(Stored(read, len(x)), stored(y), "closed", **options)[some]
    loaded = ux.Pairs(x, y, "closed", **options)[some]
    np.testing.assert_array_equal(hashes(lazy), hashes(loaded))
    np.testing.assert_array_equal(fingerprints([lazy.x, lazy.y]), fingerprints([x[some], y[some]]))
    for found, expected in zip(lazy.scalings, loaded.scalings, strict=True):
        np.testing.assert_allclose(found.mean, expected.mean, 1e-12)
        np.testing.assert_allclose(found.deviation, expected.deviation, 1e-12)
    assert np.median(readings) == 1


@pytest.mark.parametrize(
    ("value", "message"), [(np.inf, "infinite"), (np.nan, "NaN"), (-9999, "fill value")]
)
def test_one_reading_finds_a_fault_in_a_field(value, message, rng):
    x = rng.normal(size=(40, 16, 16))
    x[33, 2, 5] = value
    with pytest.raises(ux.InputError, match=message) as refusal:
        ux.Pairs(stored(x), rng.normal(size=x.shape))
    assert "(33, 2, 5)" in str(refusal.value)
