"""Parquet, a few thousand rows at a time however large its row groups are."""

import io
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from dynamodb_bulk.core.errors import SourceError
from dynamodb_bulk.core.sources import arrays, arrow, int96
from dynamodb_bulk.core.sources.base import BATCH_BYTES, BATCH_ROWS
from dynamodb_bulk.core.sources.file import Piece, Reading

_READ_BYTES = 64 << 20  # the most that one read may grow to, if every row held its column's longest value
_BUFFER_BYTES = 32 << 20  # of the file, over all columns


@contextmanager
def _errors(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError | ConnectionError | TimeoutError):
            raise
        fault = "fails its checksum" if "CRC" in str(error) else "is truncated, damaged, encrypted or not Parquet"
        raise SourceError(f"{path} {fault}. Write or copy it again, or set format if it has another.") from None


def _source(stream: IO[bytes]) -> pa.NativeFile:
    return pa.BufferReader(stream.getvalue()) if isinstance(stream, io.BytesIO) else pa.PythonFile(stream, mode="r")


def _open(source: pa.NativeFile, unit: str = "us", **settings: Any) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(
        source,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
        **settings,
    )
    return reader


def group_sizes(stream: IO[bytes], path: str) -> list[int]:
    """Roughly, each row group's size once decoded."""
    with _errors(path):
        footer = _open(_source(stream)).metadata
        groups = map(footer.row_group, range(footer.num_row_groups))
        return [max(group.total_byte_size, 8 * group.num_rows * group.num_columns) for group in groups]


def read(reading: Reading, groups: Sequence[int] | None) -> Iterator[Piece]:
    with _errors(reading.path):
        file = _File(reading)
        counts = [file.footer.row_group(at).num_rows for at in range(file.footer.num_row_groups)]
        firsts = list(accumulate(counts, initial=1))
        order = list(range(len(counts)) if groups is None else groups)
        if len(order) > 1:
            random.Random(reading.index).shuffle(order)
        for group in order:
            if counts[group]:
                yield from file.read_group(group, firsts[group])


class _File:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._source = _source(reading.stream)
        self._in_memory = isinstance(reading.stream, io.BytesIO)
        self._reader = _open(self._source)
        self.footer = self._reader.metadata
        self._stored = self._reader.schema_arrow.names
        self._names = reading.names.match(self._stored, reading.path)
        self._spelling = dict(zip(self._stored, self._names, strict=True))
        types = [self.footer.schema.column(at).physical_type for at in range(self.footer.num_columns)]
        self._texts = [at for at, kind in enumerate(types) if kind == "BYTE_ARRAY"]
        self._int96: list[int] = []
        if "INT96" in types:
            tops = [path[0] for path in self._reader.column_paths]
            affected = {top for top, kind in zip(tops, types, strict=True) if kind == "INT96"}
            self._int96 = [at for at, top in enumerate(tops) if top in affected]

    def read_group(self, index: int, first_row: int) -> Iterator[Piece]:
        group = self.footer.row_group(index)
        step, most = self._steps(index)
        readers = [self._reader if self._in_memory else self._reopen(group)]
        readers += [self._reopen(group, unit=unit) for unit in (("ms", "ns") if self._int96 else ())]
        streams = [
            reader.iter_batches(step, [index], self._int96 if at else None, use_threads=False)
            for at, reader in enumerate(readers)
        ]
        done = 0
        for data, *exact in zip(*streams, strict=True):
            problems = int96.problems(exact[0], exact[1], self._spelling) if exact else {}
            if self._names != self._stored:
                data = data.rename_columns(self._names)
            pieces = list(arrow.pieces_of(data, self._reading.index, first_row + done, problems))
            done += data.num_rows
            step = min(most, 16 * step, _rows_per_batch(sum(piece.size for piece in pieces), data.num_rows))
            for reader in readers:
                reader.set_batch_size(step)
            yield from pieces
        if done != group.num_rows:
            raise pa.ArrowInvalid

    def _reopen(self, group: pq.RowGroupMetaData, **settings: Any) -> pq.ParquetReader:
        # A small group is fetched in one request, and a large one through a buffer for each column.
        if not self._in_memory and group.total_byte_size <= _BUFFER_BYTES:
            settings["pre_buffer"] = True
        elif not self._in_memory:
            settings["buffer_size"] = max(64 << 10, _BUFFER_BYTES // group.num_columns)
        return _open(self._source, metadata=self.footer, **settings)

    def _steps(self, index: int) -> tuple[int, int]:
        """How many rows to read first, and the most to read at once. Stored sizes hide what repeats will grow to."""
        group = self.footer.row_group(index)
        first = _rows_per_batch(group.total_byte_size, group.num_rows)
        chunks = {at: group.column(at) for at in self._texts}
        if sum(chunk.total_uncompressed_size * chunk.num_values for chunk in chunks.values()) <= 4 * _READ_BYTES:
            return first, BATCH_ROWS
        if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks.values()):
            first = min(first, 64)
        worst = 0
        for at, chunk in chunks.items():
            if any("DICTIONARY" in encoding for encoding in chunk.encodings):
                worst += self._longest_in_dictionary(index, at) * chunk.num_values
        most = max(1, min(BATCH_ROWS, _READ_BYTES * group.num_rows // max(worst, 1)))
        return min(first, most), most

    def _longest_in_dictionary(self, group: int, column: int) -> int:
        reader = _open(self._source, metadata=self.footer, read_dictionary=[column], buffer_size=1 << 20)
        # The first rows that hold a value bring the whole dictionary with them.
        for data in reader.iter_batches(256, [group], [column], use_threads=False):
            array = data.column(0)
            while pa.types.is_nested(array.type):
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            if not pa.types.is_dictionary(array.type):
                return arrays.decoded_bytes(array) // max(len(array), 1)
            if len(array.dictionary):
                sizes = arrays.lengths(array.dictionary)
                return 0 if sizes is None else int(sizes.max())
            reader.set_batch_size(BATCH_ROWS)
        return 0


def _rows_per_batch(size: int, rows: int) -> int:
    # Aims a little low, so that a batch rarely has to be cut in two.
    return max(1, min(BATCH_ROWS, int(0.9 * BATCH_BYTES * rows / max(size, 1))))
