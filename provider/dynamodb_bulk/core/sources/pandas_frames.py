"""pandas frames, whose own Arrow stream loses a named index and silently coerces columns of mixed objects."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from dynamodb_bulk.core.cells import Moment, Unfit

_EXACT = frozenset((str, bytes, bool, int, float, Decimal, date))
_STEP = 1024
_MAX_DEPTH = 100


def with_index(frame: Any) -> Any:
    """An index with a name is data; one without only numbers the rows."""
    for level, name in reversed(list(enumerate(frame.index.names))):
        if name is not None:
            values = frame.index.get_level_values(level)
            if not (list(frame.columns).count(name) == 1 and frame[name].equals(values.to_series(frame.index))):
                frame = frame.copy(deep=False)
                frame.insert(0, name, values, allow_duplicates=True)
    return frame.rename(columns=str)


def exact_table(frame: Any) -> pa.Table | None:
    """None where Arrow would have to make values alike: `True` beside `1.5` becomes `1.0`, a datetime a date."""
    for _, column in frame.items():
        if column.dtype == object and (kinds := set(map(type, column.dropna()))) and (len(kinds) > 1 or kinds - _EXACT):
            return None
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None


def rows_of(frame: Any) -> Iterator[dict[str, Any]]:
    for start in range(0, len(frame), _STEP):
        columns = [
            [None if gone else each for each, gone in zip(_cells(column, 0), column.isna(), strict=True)]
            for _, column in frame.iloc[start : start + _STEP].items()
        ]
        yield from (dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True))


def _cells(values: Any, depth: int) -> list[Any]:
    """A column's or an array's values, without the scalars of pandas and NumPy."""
    if values.dtype == object or getattr(values, "ndim", 1) > 1:
        return [_plain(each, depth + 1) for each in values]
    try:
        array = pa.array(values)
    except (pa.ArrowException, TypeError, ValueError):
        return [Unfit(str(each), f"has the type {values.dtype}, for which DynamoDB has none") for each in values]
    if array.type == pa.float32():  # by way of text, to keep 1.1 from growing digits
        array = array.cast(pa.string()).cast(pa.float64())
    cells: list[Any] = array.to_pylist()
    return [_plain(each, depth) for each in cells] if pa.types.is_timestamp(array.type) else cells


def _plain(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:  # staging rejects it long before
        return value
    match value:
        case dict():
            return {name: _plain(each, depth + 1) for name, each in value.items()}
        case list():
            return [_plain(each, depth + 1) for each in value]
        case np.ndarray() if value.ndim:
            return _cells(value, depth)
        case np.generic():
            return _cells(np.array([value]), depth)[0]
        case datetime() if getattr(value, "nanosecond", 0):
            return Moment(value.isoformat())
    return value
