from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import uapjax as ux

from ._options import Reading, reads


@reads
def inspect(
    files: Annotated[
        list[Path], Argument(help="A model file; or data files, a folder or a quoted pattern.")
    ],
    input: Annotated[str | None, Option(help="Show how these inputs would be read.")] = None,
    target: Annotated[str | None, Option(help="Show how these targets would be read.")] = None,
    *,
    reading: Reading,
) -> None:
    """Show what a data file or a model file holds, and suggest a `fit` command for data."""
    if len(files) == 1 and ux.io.is_model(files[0]):
        print(ux.load(files[0]))
    else:
        print(ux.io.inspect(files, input=input, target=target, **reading))
