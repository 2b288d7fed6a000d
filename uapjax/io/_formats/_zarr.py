"""Zarr 2 and 3 stores in a folder, through xarray where their dimensions have names."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..._errors import InputError
from .._entries import MOST_SPANNED, Contents, Entry, Index, Lazy, check_declared
from .._files import is_store, parsing, require_extra
from .._labelled._datasets import PACKING, decoding, read_groups, unpacked
from .._labelled._variables import Plan

if TYPE_CHECKING:
    import zarr

# Codecs that only transform bytes and numbers. Others, such as "pickle", can run code.
_SAFE_CODECS = frozenset(
    """adler32 astype bitround blosc bytes bz2 categorize crc32 crc32c delta fixedscaleoffset
    fletcher32 gzip jenkins_lookup3 lz4 lzma packbits pcodec quantize sharding_indexed shuffle
    transpose vlen-bytes vlen-utf8 zfpy zlib zstd""".split()  # noqa: SIM905
)
_CODEC_LISTS = ("compressor", "filters", "codecs", "index_codecs")
# The values in a chunk that is written: a few megabytes.
_CHUNK_VALUES = 2**20


def require_libraries(path: Path) -> None:
    require_extra("zarr", f"Zarr ({path.name})", "xarray", "zarr", "cftime")


def read_zarr(path: Path) -> Contents:
    require_libraries(path)
    import xarray
    import zarr
    import zarr.storage

    if not is_store(path):
        raise InputError(f"{path} is a single file, but a Zarr store is a folder; check its name.")
    held = _checked_size(path)
    store = zarr.storage.LocalStore(path.resolve(), read_only=True)
    if _is_array(path):
        arrays = {"array": zarr.open_array(store, mode="r")}
    else:
        members = zarr.open_group(store, mode="r", use_consolidated=False).members(max_depth=None)
        arrays = {name: node for name, node in sorted(members) if isinstance(node, zarr.Array)}
    for name, array in arrays.items():
        check_declared(path, name, array.shape, array.dtype.itemsize, held)
    if _is_array(path) or not all(map(_has_names, arrays.values())):
        return Contents({key: functools.partial(_plain, path, own) for key, own in arrays.items()})
    groups = xarray.open_groups(
        store,  # pyright: ignore[reportArgumentType]
        engine="zarr",
        consolidated=False,
        cache=False,
        **decoding(),
    )
    return read_groups(groups, "Zarr", functools.partial(parsing, path, "Zarr"))


def write_zarr(path: Path, plan: Plan) -> None:
    """In version 2 of the format, which every Zarr library reads."""
    import zarr

    plan.frame.reset_coords().to_zarr(path, zarr_format=2, consolidated=False)
    group = zarr.open_group(path, mode="a")
    for name, variable in plan.variables.items():
        kind, sample = variable.dtype.kind, variable.axes[0]
        stored = group.create_array(
            name,
            shape=tuple(variable.sizes.values()),
            chunks=_chunks(variable.sizes, sample),
            dtype=str if kind == "U" else variable.dtype,
            fill_value=np.nan if kind == "f" else None,
            attributes={**variable.attributes, "_ARRAY_DIMENSIONS": list(variable.sizes)},
        )
        for index, block in variable.blocks():
            stored[index] = block
    zarr.consolidate_metadata(path)


def _chunks(sizes: dict[str, int], sample: str) -> tuple[int, ...]:
    """Complete samples if they are small; otherwise parts of one, cut along the outer axes."""
    room, chunks = _CHUNK_VALUES, {}
    for name in sorted(reversed(sizes), key=lambda name: name == sample):
        chunks[name] = max(1, min(sizes[name], room))
        room //= chunks[name]
    return tuple(chunks[name] for name in sizes)


def _checked_size(path: Path) -> int:
    """The bytes in a store, which must hold no link to elsewhere and no codec that runs code."""
    held = 0
    for folder, folders, files in os.walk(path):
        for name in (*folders, *files):
            member = Path(folder, name)
            if member.is_symlink() and not member.resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"{member} is a link out of its store, and links are not followed. Copy the "
                    "store with `cp -rL`, and read the copy."
                )
            held += member.lstat().st_size
            if name in (".zarray", "zarr.json"):
                _check_codecs(member)
    return held


def _check_codecs(path: Path) -> None:
    for codec in _codecs(json.loads(path.read_bytes())):
        if codec.removeprefix("numcodecs.") not in _SAFE_CODECS:
            raise InputError(
                f"{path.parent} is stored with the codec {codec!r}, which is not used since it "
                "might run code. Save that array as plain numbers or text, with Blosc or Zstandard."
            )


def _codecs(metadata: dict) -> Iterator[str]:
    """The codecs of an array: version 2 gives each an "id", and version 3 a "name"."""
    for key in _CODEC_LISTS:
        listed = metadata.get(key) or []
        for codec in listed if isinstance(listed, list) else [listed]:
            if isinstance(codec, str):
                yield codec
                continue
            for settings in (codec, codec.get("configuration", {})):
                yield from (settings[field] for field in ("id", "name") if field in settings)
            yield from _codecs(codec.get("configuration", {}))


def _is_array(path: Path) -> bool:
    if (path / "zarr.json").exists():
        return json.loads((path / "zarr.json").read_bytes())["node_type"] == "array"
    return (path / ".zarray").exists()


def _has_names(array: "zarr.Array") -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    if array.metadata.zarr_format == 3:
        return not array.ndim or bool(names and all(names))
    return "_ARRAY_DIMENSIONS" in array.attrs


def _plain(path: Path, array: "zarr.Array") -> Entry:
    if array.dtype.kind in "OSTU":
        return Entry(np.array(np.asarray(array[...]).tolist()).astype(str))

    def read(index: Index) -> np.ndarray:
        with parsing(path, "Zarr"):
            return np.asarray(array[index])

    stored = Lazy(array.shape, array.dtype, read)
    if any(name in array.attrs for name in PACKING):
        stored = unpacked(stored, array.attrs)
    return Entry(stored, entangled=array.ndim > 0 and array.chunks[0] > MOST_SPANNED)
