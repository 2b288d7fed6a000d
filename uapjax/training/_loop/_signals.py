import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, for a loop to act on. A second one acts at once."""
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    before = {n: old for n, old in before.items() if main and old not in (signal.SIG_IGN, None)}
    received: list[int] = []

    def note(number: Any, frame: Any) -> None:
        received.append(number)
        signal.signal(number, before[number])

    for number in before:
        signal.signal(number, note)
    try:
        yield received
    finally:
        for number, old in before.items():
            signal.signal(number, old)
    if received:
        stop(received[0], "Training was interrupted as it ended.")


def _ours(handler: Any) -> bool:
    """True where the signal came to another process."""
    return getattr(handler, "__module__", None) == __name__


def stop(number: int, note: str) -> NoReturn:
    """End as the signal would have, after any handler of the program's own."""
    handler = signal.getsignal(number)
    if callable(handler) and handler is not signal.default_int_handler and not _ours(handler):
        handler(number, None)
    error = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
    error.add_note(note)
    raise error
