import contextlib
import gc
import io
import os
import signal
import sys
import time
import warnings
from typing import NoReturn

import typer

from .._errors import InputError
from .._signals import unwinding
from ._cache import use_compilation_cache
from ._demo import demo
from ._evaluate import evaluate
from ._fit import fit
from ._generate import generate
from ._help import GroupedCommand
from ._inspect import inspect
from ._predict import predict
from ._sample import sample

app = typer.Typer(
    help="Learn operators: maps from functions to functions or numbers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, generate, inspect, fit, evaluate, predict, sample):
    app.command(cls=GroupedCommand)(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends in one line on standard error and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="uapjax", obj=time.monotonic())
        except (InputError, OSError) as error:
            _fail(str(error), error)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            remedy = "Use a lower resolution, --stride, --limit or a smaller --batch-size."
            _fail(f"Out of memory. {remedy} ({str(error).partition(os.linesep)[0]})", error)


def _fail(message: str, error: Exception) -> NoReturn:
    # To any error from inside `jax.jit`, JAX adds a note about a traceback that is not shown here.
    notes = getattr(error, "__notes__", ())
    notes = [note for note in notes if "JAX_TRACEBACK_FILTERING" not in note]
    print(f"error: {message}", *notes, sep="\n", file=sys.stderr)
    sys.exit(1)


def script() -> None:
    """`main` as a whole process."""
    gc.set_threshold(200_000)  # JAX has many objects, and few cycles to search them for
    use_compilation_cache()
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every encoding has signs such as ² and ×
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which acts even during a stuck read
    try:
        # The first process of a container is sent only the signals that it handles.
        with unwinding() if os.getpid() == 1 else contextlib.nullcontext():
            main()
    finally:
        gc.freeze()
