from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ._run import Record


class ProgressBar:
    """Draws training on standard error: `with ProgressBar() as bar: fit(data, progress=bar)`."""

    def __init__(self) -> None:
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._display = Progress(
            *columns, TextColumn("{task.description}"), console=Console(stderr=True), transient=True
        )
        self._task = self._display.add_task("compiling", total=1)
        self._validation = ""

    def __enter__(self) -> Self:
        self._display.start()
        self._display.console.show_cursor()  # a signal may end the process with no tidying up
        return self

    def __exit__(self, *exception: object) -> None:
        self._display.stop()

    def __call__(self, record: Record) -> None:
        if record.validation is not None:
            self._validation = f", validation {record.validation:.3g}"
        text = f"step {record.steps}, loss {record.loss:.3g}{self._validation}"
        self._display.update(self._task, completed=record.progress, description=text)
