"""The files that a list, a folder or a pattern stands for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from .._errors import InputError
from ._arrays import HDF5, DataFile, Source
from ._files import PathLike, check_output, is_store
from ._formats._mesh import XDMF
from ._meshes._mesh_file import is_mesh_file
from ._signatures import identify
from ._tables import TABLES

type Sources = Source | Sequence[Source]


def list_files(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """The data files in a folder, a pattern such as "runs/*.h5" or a list, in natural order.

    Natural order puts run2 before run10. A file that is named twice is listed once.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = {file.resolve(): file for path in given for file in _expanded(Path(path))}
    return sorted(found.values(), key=_natural)


def sources_of(source: Sources) -> Sequence[Source]:
    """As `list_files`. A list with objects that stand for files keeps its order."""
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given:
        raise InputError("The list of data files is empty; name one or more.")
    paths = [own for own in given if isinstance(own, str | os.PathLike)]
    return list_files(paths) if len(paths) == len(given) else given  # pyright: ignore[reportReturnType]


def names_of(sources: Sequence[Source]) -> list[str]:
    """Each file's path from the folder that they share, less its ending if that is no loss.

    >>> names_of(["runs/a/out.h5", "runs/b/out.h5"]), names_of(["a.npz", "a.h5"])
    (['a/out', 'b/out'], ['a.npz', 'a.h5'])
    """
    paths = [Path(own).absolute() for own in sources if isinstance(own, str | os.PathLike)]
    if len(paths) < len(sources):
        return [str(number) for number in range(len(sources))]
    paths = [Path(os.path.normpath(path)) for path in paths]
    shared = os.path.commonpath({path.parent for path in paths})
    names = [path.relative_to(shared) for path in paths]
    stems = [name.with_suffix("") for name in names]
    return [name.as_posix() for name in (stems if len(set(stems)) == len(names) else names)]


def outputs_in(folder: Path, files: Sequence[Path], suffixes: Sequence[str]) -> list[Path]:
    """Create `folder`, and return an output path in it for each of the input `files`.

    Each output keeps its input's name. It also keeps the extension if that is among the `suffixes`.
    Otherwise it gets ".vtu" for a mesh file, and ".npz" for any other.
    """
    endings = [
        file.suffix if file.suffix.lower() in suffixes else ".vtu" if is_mesh_file(file) else ".npz"
        for file in files
    ]
    paths = [folder / f"{name}{end}" for name, end in zip(names_of(files), endings, strict=True)]
    if {path.parent.resolve() for path in paths} & {file.parent.resolve() for file in files}:
        raise InputError(f"Writing in {folder} would mix results with their inputs; name another.")
    inputs = {file.resolve() for file in files}
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_output(path, *inputs & {path.resolve()})
    return paths


def _natural(path: Path) -> tuple[list[str | int], str]:
    words = re.split(r"(\d+)", path.with_suffix("").as_posix().casefold())
    return [int(word) if i % 2 else word for i, word in enumerate(words)], str(path)


def _expanded(path: Path) -> list[Path]:
    if path.is_dir() and not is_store(path) and path.suffix.lower() != ".zarr":
        return _in_folder(path)
    if path.exists() or not glob.has_magic(str(path)):
        return [path]
    matches = glob.glob(str(path.expanduser()), recursive=True)  # noqa: PTH207
    if files := [Path(match) for match in matches if DataFile.reads(match)]:
        return _without_companions(files)
    for path in sorted(map(Path, matches), key=_natural):
        if kind := identify(path):
            raise InputError(kind.refusal(path))
    raise InputError(f"No data file matches {path}; check the pattern.")


def _without_companions(files: list[Path]) -> list[Path]:
    """Beside meshes, tables hold their parameters, and HDF5 files the numbers of XDMF files."""
    meshes = {path.suffix.lower() for path in files if is_mesh_file(path)}
    companions = [*TABLES] if meshes else []
    if meshes & set(XDMF):
        companions += HDF5
    return [path for path in files if path.suffix.lower() not in companions]


def _in_folder(folder: Path) -> list[Path]:
    """Folders within it are not entered, since they are often its training and test sets."""
    visible = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    files = _without_companions([path for path in visible if DataFile.reads(path)])
    inner = sorted(path for path in visible if path.is_dir() and path not in files)
    # Beside data or folders, text files are notes and licences.
    files = [path for path in files if path.suffix.lower() != ".txt"] or ([] if inner else files)
    if not files:
        for path in [] if inner else sorted(visible, key=_natural):
            if kind := identify(path):
                raise InputError(f"The folder {folder} cannot be read. {kind.refusal(path)}")
        remedy = "Check the path, and the endings of its files."
        if inner:
            remedy = f"Name one within it, such as {inner[0]}, or all as '{folder / '*' / '*'}'."
        raise InputError(f"The folder {folder} holds no data files. {remedy}")
    endings = sorted({path.suffix for path in files})
    if len({ending.lower() for ending in endings}) > 1:
        patterns = " or ".join(f"'{folder / f'*{ending}'}'" for ending in endings)
        raise InputError(f"The folder {folder} holds several kinds of file; choose {patterns}.")
    return files
