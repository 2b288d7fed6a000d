import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import training
from uapjax.training._loop._soap import without_blocks


def directions(optimiser, gradients):
    def advance(state, gradient):
        update, state = optimiser.update(gradient, state)
        return state, update

    return jax.lax.scan(advance, optimiser.init(gradients[0]), gradients)[1]


def test_each_block_of_a_wide_matrix_is_a_matrix_of_its_own(rng, x64):
    """The blocks are square, so that their bases are unique."""
    gradients = rng.normal(size=(6, 2, 100, 300))
    whole = directions(training.scale_by_soap(blocks=True), gradients)
    for columns in np.split(np.arange(300), 3):
        own = directions(training.scale_by_soap(blocks=True), gradients[..., columns])
        np.testing.assert_allclose(whole[1:, ..., columns], own[1:], atol=1e-4)


@pytest.mark.parametrize("shape", [(257, 12), (12, 259)])
def test_a_wide_matrix_solves_a_problem_that_adam_cannot(shape, rng):
    """A quadratic whose curvatures span four decades, in directions that are not the axes."""
    axis = int(np.argmin(shape))
    mixing = np.linalg.qr(rng.normal(size=(12, 12)))[0] * np.logspace(0, -2, 12)
    target = rng.normal(size=shape).astype("f4")
    loss = lambda w: (jnp.tensordot(w - target, mixing.astype("f4"), (axis, 0)) ** 2).sum()

    def distance(optimiser):
        def advance(carry, _):
            update, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
            return (carry[0] + update, state), None

        found = jax.lax.scan(advance, (0 * target, optimiser.init(target)), length=200)[0][0]
        return np.std(found - target)

    optimiser = training.soap(optax.linear_schedule(0.1, 0, 200), weight_decay=0, blocks=True)
    assert distance(optimiser) < distance(without_blocks(optimiser)) / 3


def test_a_run_of_format_1_keeps_adam_for_wide_matrices(rng):
    gradients = rng.normal(size=(3, 12, 300)).astype("f4")
    adam = np.clip(directions(optax.scale_by_adam(0.9, 0.99, 1e-12), gradients), -1, 1)
    old = without_blocks(training.scale_by_soap(blocks=True))
    np.testing.assert_allclose(directions(old, gradients), adam, atol=1e-4)
    assert [a.shape for a in jax.tree.leaves(old.init(gradients[0]))] == [(), (12, 300), (12, 300)]


def test_a_wide_field_network_has_its_matrices_preconditioned(heat, key):
    data = heat(8, 16)
    model = jax.eval_shape(lambda: ux.models.spectral_operator(data, key=key, width=129))
    optimiser = training.soap(*model.network.rates(8, 100))
    moments = jax.eval_shape(optimiser.init, model)[0].moments
    assert all(own.bases for own in moments if own.first.shape[-2:] == (258, 129))
    assert any(own.first.shape[-2:] == (258, 129) for own in moments)
