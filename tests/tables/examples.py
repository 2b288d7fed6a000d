"""One small table, and helpers that make and read others."""

import numpy as np

CLEAN = "id,0.5,1,2.5,fat\na,1.5,-2,1234.5,7\nb,4,,6.25,8\nc,9,3,5,1\n"
X, Y = [[1.5, -2, 1234.5], [4, np.nan, 6.25], [9, 3, 5]], [7, 8, 1]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def ids_of(found):
    return {name: column.tolist() for name, column in found.ids.items()}


def lines_of(header, rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in [*header, *rows]) + "\n"
