import itertools

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy import fft

import uapjax as ux
from uapjax.neurons import FactoredMultiplier, Multiplier
from uapjax.spaces import Grid, basis_for


def fft_multiplier(u, symbol, modes):
    """The complex multiplier with these real weights, applied by a plain FFT."""
    axes = tuple(range(len(modes)))
    spectrum = np.fft.fftn(u, axes=axes)
    signed = [[0, *np.outer(range(1, m), [1, -1]).ravel()] for m in modes[1:]]
    out = np.zeros((*u.shape[:-1], symbol.shape[-1]), complex)
    frequencies = itertools.product(range(modes[0]), *signed)
    for k, (real, imaginary) in zip(frequencies, symbol, strict=True):
        if all(2 * abs(j) <= n for j, n in zip(k, u.shape, strict=False)):
            # A positive first frequency stands for its mirror image too; ±n/2 share one bin.
            shared = sum(2 * abs(j) == n for j, n in zip(k, u.shape, strict=False))
            out[k] += (1 + (k[0] > 0)) / 2**shared * spectrum[k] @ (real + 1j * imaginary)
    return np.fft.ifftn(out, axes=axes).real


@pytest.mark.parametrize(
    ("shape", "modes"),
    [
        ((16,), (5,)),
        ((9, 9), (3, 3)),
        ((8, 8), (3, 3)),
        ((12, 7), (4, 2)),
        ((6, 7), (4, 4)),
        ((4, 5), (6, 6)),
        ((700,), (200,)),
        ((320, 3), (170, 2)),
        ((6, 5, 4), (3, 2, 2)),
    ],
)
def test_classic_fno_matches_a_plain_fft(shape, modes, key, rng, x64):
    x, y = rng.normal(size=(3, *shape, 2)), rng.normal(size=(3, *shape, 3))
    data = ux.Pairs(x, y, "periodic", input_channels="last", target_channels="last")
    model = eqx.filter_jit(lambda key: ux.models.fno(data, width=4, depth=3, modes=modes, key=key))(
        key
    )
    net = jax.tree.map(np.asarray, model.network)

    def gelu(h):
        return h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3)))

    def dense(layer, h):
        return h @ layer.A.matrix.T + layer.b

    def fourier(layer, h):
        return (
            fft_multiplier(h, layer.A.first.symbol, modes) + h @ layer.A.second.matrix.T + layer.b
        )

    angles = np.meshgrid(*(2 * np.pi * np.arange(n) / n for n in shape), indexing="ij")
    place = np.stack([2**0.5 * f(t) for t in angles for f in (np.cos, np.sin)], axis=-1)
    flat_x, flat_y = x.reshape(-1, 2), y.reshape(-1, 3)
    h = dense(net.lift, np.concatenate([(x[0] - flat_x.mean(0)) / flat_x.std(0), place], axis=-1))
    for i in range(2):
        h = gelu(fourier(jax.tree.map(lambda a, i=i: a[i], net.blocks.layers), h))
    h = dense(net.head.layers[1], gelu(dense(net.head.layers[0], fourier(net.last, h))))
    np.testing.assert_allclose(model.predict(x)[0], h * flat_y.std(0) + flat_y.mean(0), atol=1e-11)


def test_cosine_multiplier_matches_a_dct(key, rng, x64):
    grid, u = Grid(9, 12, layout="centred"), rng.normal(size=(9, 12, 2))
    A = Multiplier.random(basis_for(grid, (3, 5)), 2, 2, key=key)
    c = fft.dctn(u, axes=(0, 1), norm="ortho")[:3, :5]
    c = np.einsum("kli,klio->klo", c, A.symbol.reshape(3, 5, 2, 2))
    np.testing.assert_allclose(A(u, grid), fft.idctn(c, s=(9, 12), axes=(0, 1), norm="ortho"))


def test_factored_multiplier_is_a_full_one_in_value_and_gradient(key, rng, x64):
    grid, u = Grid(8, 7, 6, layout="periodic,closed,periodic"), rng.normal(size=(8, 7, 6, 3))
    A = FactoredMultiplier.random(basis_for(grid, 3), 3, 2, key=key)

    def full(A, u):
        return Multiplier(A.basis, A.symbol[..., None] * A.mixing.matrix.T[None, None])(u, grid)

    results = [
        jax.jit(jax.value_and_grad(lambda A, u, f=f: (f(A, u) ** 3).sum(), (0, 1)))(A, u)
        for f in (full, lambda A, u: A(u, grid))
    ]
    assert eqx.tree_equal(*results, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(A(np.roll(u, 3, 0), grid), np.roll(A(u, grid), 3, 0), atol=1e-12)


@pytest.mark.parametrize("layout", ["closed", "periodic", "left", "centred"])
@pytest.mark.parametrize("hidden", [False, True])
def test_one_operator_at_every_resolution(layout, hidden, key):
    def sample(*shape):
        x, y = np.moveaxis(2 * np.pi * Grid(*shape, layout=layout).points, -1, 0)
        return np.sin(x) * np.cos(y) + np.cos(x + 1)

    hidden = Grid(16, 16, layout=layout) if hidden else None
    data = ux.Pairs(sample(32, 24)[None], sample(32, 24)[None], layout)
    model = ux.models.spectral_operator(data, width=8, depth=2, modes=3, hidden=hidden, key=key)
    coarse = model.predict(data.x)
    fine = model.predict(sample(63, 95)[None], onto=data.codomain.grid)
    assert np.abs(fine - coarse).max() < 0.03 * coarse.std()


def test_the_hidden_grid_follows_the_targets(heat, key, rng):
    def hidden(data):
        return jax.eval_shape(lambda: ux.models.spectral_operator(data, key=key)).network.hidden

    smooth = heat(8, 512)
    assert hidden(smooth) == Grid(64, layout="periodic")
    assert hidden(ux.Pairs(smooth.x, rng.normal(size=(8, 512)), "periodic")) is None


def test_a_model_is_a_pytree_for_one_sample(key, rng):
    x, y = rng.normal(size=(4, 2, 6, 5, 4)), rng.normal(size=(4, 6, 5, 4))
    data = ux.Pairs(x, y, input_channels="first")
    model = ux.models.spectral_operator(data, width=4, depth=2, key=key)
    batched = jax.jit(lambda model, x: jax.vmap(model)(x))(model, x)
    np.testing.assert_allclose(batched, model.predict(x), atol=1e-5)
    assert np.abs(jax.jit(jax.grad(lambda x: model(x).sum()))(x[0])).min() > 0
    with pytest.raises(ux.InputError, match="vmap"):
        model(x)
    with pytest.raises(ux.InputError, match="2 channels"):
        model(x[0, :1])


def test_the_hidden_grid_keeps_the_inputs_in_view(heat, key, rng):
    def hidden(data):
        return jax.eval_shape(lambda: ux.models.spectral_operator(data, key=key)).network.hidden

    x = heat(8, 256).x
    assert hidden(ux.Pairs(x, x[:, ::85], "closed")) == Grid(64)
    assert hidden(ux.Pairs(x, x, "periodic", target_grid="closed")) is None
    holed = Grid(ux.spaces.Axis.at(np.r_[np.linspace(0, 0.35, 128), np.linspace(0.65, 1, 128)]))
    noise = rng.uniform(-1, 1, 256)
    coarse = hidden(ux.Pairs(x, x[:, :1] * holed.points.T, holed)) or holed
    assert np.abs(ux.spaces.restrict(noise, holed, coarse)).max() <= 4


def test_a_longer_run_never_gets_a_smaller_network(key, rng):
    """The faint noise is more than a long run's tolerance, so only the data's grid holds it."""
    waves = np.cos(3 * Grid(64, 64).points @ rng.normal(size=(2, 8)))
    x = np.moveaxis(waves, -1, 0).astype("f4")
    data = ux.Pairs(x, x + 0.012 * x.std(0).mean() * rng.normal(size=x.shape), "closed")

    def network(steps, version=2):
        options = ux.training.Options(steps=steps, version=version)
        preset, steps = ux.training.planned(ux.models.spectral_operator, options)
        return jax.eval_shape(lambda: preset(data, key=key, steps=steps)).network

    networks = [network(steps) for steps in (800, 2000, 18_000, 90_000, 1_500_000)]
    sizes = [sum(leaf.size for leaf in jax.tree.leaves(own)) for own in networks]
    assert sizes == sorted(sizes)
    assert [own.last.matrix.shape[0] for own in networks] == [32, 32, 32, 48, 88]
    assert (networks[-1].hidden, networks[-1].finer[-1][0]) == (Grid(32, 32), None)
    released = network(90_000, version=1)  # as its checkpoints need it
    assert (released.last.matrix.shape[0], released.hidden) == (32, None)


def test_restricting_a_very_long_axis():
    fine, coarse = Grid(300_001), Grid(64)
    u = np.sin(5 * fine.points) + np.cos(40_000 * fine.points)
    np.testing.assert_allclose(
        ux.spaces.restrict(u, fine, coarse)[1:-1], np.sin(5 * coarse.points)[1:-1], atol=5e-3
    )


@pytest.mark.long
@pytest.mark.optimised
def test_a_level_loss_moves_training_to_the_grid_that_has_the_inputs_detail(rng):
    """The skewness of a wave that the coarse grid cannot hold, as a constant function."""
    sign = rng.choice([-1.0, 1.0], (400, 1))
    phase = 2 * np.pi * (64 * np.arange(320) / 320 + rng.random((400, 1)))
    x = sign * (np.cos(phase) + np.cos(2 * phase))
    result = ux.fit(ux.Pairs(x, 2 + sign + 0 * x, "periodic"), "spectral", steps=500)
    assert result.model.network.hidden is None
    assert result.validation.relative_l2 < 0.1
