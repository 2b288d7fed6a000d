from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import uapjax as ux

from ._reading import Reading, reads
from ._settings import command_line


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
        for line in _origin(files[0]):
            print("".join(map(_printable, line)))
    else:
        print(ux.io.inspect(files, input=input, target=target, **reading))


def _printable(character: str) -> str:
    """Text from a file must not control the terminal, and a shell line must keep its quotes."""
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def _origin(path: Path) -> list[str]:
    """What a model file records of how it was made, ending in the command that repeats that."""
    settings, digests, versions = ux.io.provenance(path)
    lines = []
    if versions:
        lines.append("versions: " + ", ".join(f"{name} {own}" for name, own in versions.items()))
    for name, digest in digests.items():
        lines.append(f"digest of {'--from' if name == 'from' else name}: {digest}")
    if settings.get("command") == "fit" and "data" in settings:
        lines += ["to repeat the fit:", command_line(settings, path)]
    elif settings:
        lines.append(f"settings: {settings}")
    return lines
