"""Lays the rows of several states end to end, padding each tensor as it was declared."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from nextword.errors import NextwordError
from nextword.storage.state import StateTensor

Filler: TypeAlias = Callable[[tuple[int, ...], float, str], Any]  # From a shape, a value and a type to an array.


def join_tensors(
    states: Sequence[Sequence[Any]], declared: Sequence[StateTensor], full: Filler, pad_start: bool
) -> list[Any]:
    return [_join(arrays, tensor, full, pad_start) for arrays, tensor in zip(zip(*states), declared)]


def _join(arrays: Sequence[Any], tensor: StateTensor, full: Filler, pad_start: bool) -> Any:
    shapes = {tuple(array.shape[1:]) for array in arrays}
    if len(shapes) > 1 and tensor.padding is None:
        raise NextwordError(
            f"This model's graphs cannot pad {tensor.name}, so histories of unlike length cannot be joined. "
            "To get new graphs, train it for a step with --from."
        )
    widest = [max(sizes) for sizes in zip(*shapes)]
    joined = full((sum(map(len, arrays)), *widest), tensor.padding or 0, tensor.dtype)
    row = 0
    for array in arrays:
        if pad_start:
            places = [slice(width - size, width) for size, width in zip(array.shape[1:], widest)]
        else:
            places = [slice(size) for size in array.shape[1:]]
        joined[row : row + len(array), *places] = array
        row += len(array)
    return joined
