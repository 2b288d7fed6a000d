"""What the machine is, and what its device can do at best."""

import platform
from pathlib import Path

from .measure import milliseconds


def peaks() -> dict:
    """The rates of a large float32 product, and of a copy."""
    import jax
    import jax.numpy as jnp

    n = 2048 if jax.default_backend() == "cpu" else 8192
    a, state = jnp.ones((n, n)), [jnp.ones(2**26)]
    product, copy = jax.jit(jnp.matmul), jax.jit(lambda x: x + 1, donate_argnums=0)
    seconds = lambda call: milliseconds(lambda: call().block_until_ready(), 0.5) / 1e3
    return {
        "device": jax.devices()[0].device_kind,
        "flops": 2 * n**3 / seconds(lambda: product(a, a)),
        "bytes": 2 * 4 * 2**26 / seconds(lambda: state.append(copy(state.pop())) or state[0]),
    }


def backend() -> str:
    import jax

    return jax.default_backend()


def processor() -> str:
    """With its family, since a virtual machine may not tell its model. Linux only."""
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    facts = {
        name.strip(): value.strip() for name, _, value in (own.partition(":") for own in lines)
    }
    return f"{facts.get('model name', platform.machine())}, family {facts.get('cpu family', '?')}"
