"""A table with a sample in each row, as named arrays."""

import functools

from .._entries import Contents, refusal
from . import LONG
from ._columns import Columns


def read_wide(columns: Columns, ids: list[int], groups: list[int]) -> Contents:
    """If some columns are stated to hold `groups`, ids that repeat are no sign of a long table."""
    table, names, curves = columns.table, columns.names, columns.curves
    rest = [i for i in columns.others if i not in ids]
    numeric = [i for i in rest if not table.is_text(i)]
    if not table.names and len(numeric) > 1:
        curves, rest = {"curve": numeric}, sorted(set(rest) - set(numeric))
    entries = {stem: functools.partial(columns.curve, own) for stem, own in curves.items()}
    entries |= {names[i]: functools.partial(columns.single, i) for i in rest}
    may_be_long = ids and rest[1:] and not (curves or groups)
    if may_be_long and table.body.iloc[:, ids].duplicated().mean() >= 0.5:
        message = (
            f"The ids in {table.source} repeat, as in a long table with one value to a row. Name "
            f"its columns of ids and coordinates, as in --id {','.join(names[i] for i in ids)} "
            f"--coordinates {names[(numeric or rest)[0]]} (`id=` and `coordinates=` in Python). "
            f"If each row is a sample, add --group {','.join(names[i] for i in ids)}."
        )
        return Contents(dict.fromkeys(entries, refusal(message)), kind=LONG, names=tuple(names))
    main = list(curves or entries)
    if not curves and len(numeric) > 1:
        main = [f"{names[numeric[0]]}..{names[numeric[-1]]}"]
    defaults = {"x": main[0]} if len(main) == 1 else {}
    named = {names[i]: table.ids(i) for i in ids}
    span = functools.partial(columns.span, skipped=groups)
    return Contents(entries, defaults, "a wide table", named, names=tuple(names), span=span)
