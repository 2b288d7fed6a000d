"""SIGTERM under `jax.distributed`, which catches it and only tells those who ask."""

import itertools
import signal

import jax

from ..._signals import reclaim_sigterm, stop

# JAX tells all processes at the same question, which each must number alike.
_QUESTIONS = itertools.count()
# It picks the question after the last that any process has asked, so a second one is enough.
_ASKED = 2


def preempted() -> bool:
    """Whether JAX has caught a SIGTERM in any process. All of them must ask equally often."""
    if not jax.distributed.is_initialized():
        return False
    from jax.experimental import multihost_utils

    try:
        return multihost_utils.reached_preemption_sync_point(next(_QUESTIONS))
    except RuntimeError:  # the service is turned off, so it has caught nothing
        return False


def honour_sigterm() -> None:
    """Take the signal back from JAX, and stop if it has come already."""
    if jax.distributed.is_initialized():
        reclaim_sigterm()
    if any(preempted() for _ in range(_ASKED)):
        stop(signal.SIGTERM, "Stopped before training began.")
