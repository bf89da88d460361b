"""Arrow data, from Parquet or a stream, as pieces."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from dynamodb_bulk.core.sources import arrays
from dynamodb_bulk.core.sources.base import Columns, Problem
from dynamodb_bulk.core.sources.file import Piece


def pieces_of(data: pa.RecordBatch, file: int, first_row: int, problems: Mapping[int, Problem]) -> Iterator[Piece]:
    kind: object = (tuple(data.schema.names), tuple(data.schema.types), tuple(each.nullable for each in data.schema))
    if any(map(_has_narrow_index, data.schema.types)):
        kind = object()  # never joined, since the joined dictionary could outgrow its index
    for start, size, part in arrays.slices(data):
        rows = part.num_rows
        yield Piece(
            kind,
            size,
            rows,
            partial(
                Columns,
                data=part,
                files=np.full(rows, file, np.int32),
                rows=np.arange(first_row + start, first_row + start + rows),
                problems={at - start: each for at, each in problems.items() if start <= at < start + rows},
            ),
        )


def _has_narrow_index(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return bool(kind.index_type.bit_width < 32 or kind.ordered)
    return any(_has_narrow_index(kind.field(at).type) for at in range(kind.num_fields))
