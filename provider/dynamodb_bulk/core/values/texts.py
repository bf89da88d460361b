"""Columns of text, and the few operations on them that encoding is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from dynamodb_bulk.core.items import to_json

Mask = npt.NDArray[np.bool_]
Piece: TypeAlias = bytes | pa.Array
_MANY_PIECES = 8


@dataclass
class Text:
    """One text for each row, kept as pieces so that bytes are copied as seldom as possible.

    A row is missing where any piece is null. Where `odd` is set the text is meaningless, and the cell has yet to go
    through the value rules.
    """

    pieces: list[Piece]
    odd: Mask | None = None

    @property
    def nulls(self) -> int:
        """No more than the number of missing rows, and exactly that where all pieces lack the same rows."""
        return max((piece.null_count for piece in self.pieces if not isinstance(piece, bytes)), default=0)

    def missing(self, rows: int) -> Mask:
        found = either(
            *(mask(piece.is_null()) for piece in self.pieces if not isinstance(piece, bytes) and piece.null_count)
        )
        return np.zeros(rows, bool) if found is None else found

    def lengths(self, rows: int) -> npt.NDArray[np.int32]:
        """Meaningless for missing rows."""
        total = np.zeros(rows, np.int32)
        for piece in self.pieces:
            total += len(piece) if isinstance(piece, bytes) else lengths(piece)
        return total

    def always_starts(self, prefix: bytes) -> bool:
        """False also where that cannot be told without looking at the rows."""
        return isinstance(self.pieces[0], bytes) and self.pieces[0].startswith(prefix)

    def within(self, before: bytes, after: bytes) -> "Text":
        return Text([before, *self.pieces, after], self.odd)

    def joined(self, rows: int) -> pa.Array:
        merged: list[Piece] = []
        for piece in self.pieces:
            if isinstance(piece, bytes) and merged and isinstance(merged[-1], bytes):
                merged[-1] += piece
            elif not isinstance(piece, bytes) or piece:
                merged.append(piece)
        if len(merged) <= 1:
            only = merged[0] if merged else b""
            return pa.repeat(scalar(only), rows) if isinstance(only, bytes) else only
        if len(merged) >= _MANY_PIECES and not self.nulls:
            return _interleaved(merged, rows)
        pieces = [scalar(piece) if isinstance(piece, bytes) else piece for piece in merged]
        return pc.binary_join_element_wise(*pieces, scalar(b""))


def _interleaved(pieces: list[Piece], rows: int) -> pa.Array:
    """Join by picking the pieces in order from one pool, which takes two thirds of the time of Arrow's join."""
    varies = np.array([not isinstance(piece, bytes) for piece in pieces], np.int32)
    pool = pa.concat_arrays([binary([piece]) if isinstance(piece, bytes) else piece for piece in pieces])
    sizes = np.where(varies, rows, 1)
    picks = np.multiply.outer(np.arange(rows, dtype=np.int32), varies)
    picks += (np.cumsum(sizes) - sizes).astype(np.int32)
    picked = pc.take(pool, picks.ravel(), boundscheck=False)
    return from_content(picked.buffers()[2], offsets(picked)[len(pieces) :: len(pieces)])


@lru_cache(1024)
def scalar(text: bytes) -> pa.Scalar:
    return pa.scalar(text, pa.binary())


def binary(values: Sequence[bytes | None]) -> pa.Array:
    return pa.array(values, pa.binary())


def mask(booleans: pa.Array) -> Mask:
    found: Mask = (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False)
    return found


def either(*masks: Mask | None) -> Mask | None:
    """Their union, or None if it is empty."""
    present = [each for each in masks if each is not None and each.any()]
    return reduce(np.logical_or, present) if present else None


def without(array: pa.Array, missing: Mask | None) -> pa.Array:
    if missing is None or not missing.any():
        return array
    return pc.if_else(pa.array(missing), pa.scalar(None, array.type), array)


def offsets(array: pa.Array) -> npt.NDArray[np.int32]:
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def lengths(array: pa.Array) -> npt.NDArray[np.int32]:
    return np.diff(offsets(array))


def content(array: pa.Array) -> npt.NDArray[np.uint8]:
    """All of a text array's bytes, without a copy."""
    bounds = offsets(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]


def from_content(data: Any, ends: npt.NDArray[Any]) -> pa.Array:
    bounds = np.concatenate([[0], ends]).astype(np.int32)
    return pa.Array.from_buffers(pa.binary(), len(ends), [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def from_lines(data: bytes) -> pa.Array:
    """Each line with its newline, without a copy. What follows the last newline is left out."""
    return from_content(data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)


def escaped(array: pa.Array) -> pa.Array:
    """The texts as they stand between JSON's quotes."""
    data = content(array)
    array = array.view(pa.binary())
    raw = data.tobytes()  # searching bytes is faster than comparing arrays
    special = [byte for byte in b'\\"' if byte in raw]  # the backslash first, or it would be doubled again
    if data.size and data.min() < 32:
        special += np.flatnonzero(np.bincount(data[data < 32])).tolist()
    for byte in special:
        array = pc.replace_substring(array, bytes([byte]), to_json(chr(byte))[1:-1])
    return array
