"""Ctrl-C and SIGTERM.

A handler in Python runs only between calls into C, so it cannot stop a compilation or a stuck read.
These signals are therefore handled only while there is something to save or to clear away.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

Handler = Callable[[int, FrameType | None], object] | int


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """A signal that would end the process at once raises instead, so that blocks tidy up."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        raise _interruption(number)

    fatal = {number: old for number, old in _handlers().items() if old == signal.SIG_DFL}
    with _replaced(fatal, interrupt):
        yield
    if received:  # Python drops an exception that is raised during a finaliser
        raise _interruption(received[0])


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Collect the signals in a list, for a loop to act on. A second one acts at once."""
    before, received = _handlers(), list[int]()

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL if _ours(before[number]) else before[number])

    with _replaced(before, note):
        yield received
    if received:
        stop(received[0], "Training was interrupted as it ended.")


def stop(number: int, note: str) -> NoReturn:
    """End as the signal would have, after any handler of the program's own."""
    handler = signal.getsignal(number)
    if callable(handler) and handler is not signal.default_int_handler and not _ours(handler):
        handler(number, None)
    error = _interruption(number)
    error.add_note(note)
    raise error


def reclaim_sigterm() -> None:
    """Undo a handler that a library has installed from C, which Python knows nothing of."""
    if (handler := _handlers().get(signal.SIGTERM)) is not None:
        signal.signal(signal.SIGTERM, handler)


def _handlers() -> dict[int, Handler]:
    """Those that may be replaced: from the main thread, of signals that are not ignored."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    found = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    return {number: old for number, old in found.items() if old not in (signal.SIG_IGN, None)}


@contextlib.contextmanager
def _replaced(before: dict[int, Handler], handler: Handler) -> Iterator[None]:
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _ours(handler: Handler) -> bool:
    return getattr(handler, "__module__", None) == __name__


def _interruption(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
