"""Arrays that grow with the corpus. They live in temporary files, whose pages the system can drop."""

import tempfile
from typing import Any

import numpy as np

_BLOCK = 1 << 18


class Column:
    """An array that is written a part at a time."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.size = dtype, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `mapped`)

    def append(self, part: Any) -> None:
        self._file.write(np.asarray(part, self.dtype).tobytes())
        self.size += len(part)

    def mapped(self) -> np.ndarray:
        with self._file as file:
            file.flush()
            return np.asarray(np.memmap(file, self.dtype, "r+")) if self.size else np.zeros(0, self.dtype)


def selected(array: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`array[rows]`. What a long mask selects is put on disk."""
    if isinstance(rows, slice) or rows.dtype != bool or len(rows) <= _BLOCK:
        return array[rows]
    column = Column(array.dtype)
    for first in range(0, len(rows), _BLOCK):
        column.append(array[first : first + _BLOCK][rows[first : first + _BLOCK]])
    return column.mapped()
