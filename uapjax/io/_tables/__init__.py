"""Tables: delimited text, workbooks, Parquet files and data frames.

The other modules here import pandas, so they are imported only when a table is used.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ...spaces import Arrangement
from .._entries import Contents
from .._files import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from typing_extensions import TypeIs

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
WRITTEN_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
LONG = "a long table"


def read_table(source: "Path | DataFrame | Series", given: Arrangement) -> Contents:
    from ._layouts import contents_of
    from ._sources import open_table

    return contents_of(open_table(source, given), given)


def is_frame(source: object) -> "TypeIs[DataFrame | Series]":
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


def require_libraries(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        require_extra("excel", path.name, "openpyxl")
    elif path.suffix.lower() == ".parquet":
        require_extra("parquet", path.name, "pyarrow")
