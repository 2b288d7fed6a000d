"""Tables: delimited text, workbooks, Parquet files and data frames.

The other modules here import pandas, so they are imported only when a table is used.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..._errors import InputError
from ..._host import require_memory
from ...spaces import Arrangement
from .._entries import Contents
from .._files import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from typing_extensions import TypeIs

TEXT_TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm")
TABLES = (*TEXT_TABLES, *WORKBOOKS, ".parquet")
WRITTEN_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
LONG = "a long table"
_LARGEST_BYTES = 2**30
# Reading a table of the shortest numbers takes this many times its size.
_SWELLING = 10


def read_table(source: "Path | DataFrame | Series", given: Arrangement) -> Contents:
    from ._read import read

    return read(source, given)


def is_frame(source: object) -> "TypeIs[DataFrame | Series]":
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


def require_libraries(path: Path) -> None:
    if path.suffix.lower() in WORKBOOKS:
        require_extra("excel", path.name, "openpyxl")
    elif path.suffix.lower() == ".parquet":
        require_extra("parquet", path.name, "pyarrow")


def check_size(path: Path, size: int) -> None:
    if size > _LARGEST_BYTES:
        raise InputError(f"{path} is past a table's limit of {_LARGEST_BYTES:,} bytes; use HDF5.")
    require_memory(_SWELLING * size, f"Reading {path}", "use HDF5")
