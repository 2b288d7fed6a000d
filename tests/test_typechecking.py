import importlib
import subprocess
import sys
from contextlib import nullcontext

import jax.numpy as jnp
import pytest
import typechecking
from jaxtyping import Array, Float, TypeCheckError, jaxtyped

from uapjax.heads import BasisHead
from uapjax.neurons import Sparse
from uapjax.spaces import Cosine


@pytest.mark.parametrize("name", typechecking.CHECKED)
def test_each_listed_module_exists_and_is_checked(name):
    loader = importlib.import_module(name).__loader__
    assert type(loader).__module__.startswith("jaxtyping")


def test_a_wrong_type_is_caught():
    with pytest.raises(TypeCheckError, match="channels"):
        BasisHead(Cosine(3), channels="two")


def test_a_test_can_turn_the_check_off(unchecked):
    assert BasisHead(Cosine(3), channels="two").channels == "two"


def test_shapes_that_disagree_are_caught():
    with pytest.raises(TypeCheckError, match="columns"):
        Sparse(jnp.ones((3, 2)), jnp.zeros((4, 2), int), inputs=5)


def test_a_result_must_fit_the_shapes_of_the_arguments_each_time_a_function_is_defined():
    for dropped in (0, 1, 0, 1):

        @jaxtyped(typechecker=typechecking.checker([]))
        def shortened(x: Float[Array, " n"], dropped: int) -> Float[Array, " n"]:
            return x[dropped:]

        with pytest.raises(TypeCheckError, match="return") if dropped else nullcontext():
            shortened(jnp.ones(3), dropped)
        with pytest.raises(TypeCheckError, match="parameters"):
            shortened(jnp.ones(3), 0.5)


def test_the_library_does_not_import_the_checker():
    program = "import sys, uapjax.composition, uapjax.heads; assert 'beartype' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
