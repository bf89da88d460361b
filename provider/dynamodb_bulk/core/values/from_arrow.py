"""Arrow values as Python values, without the losses and crashes of `to_pylist`."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dynamodb_bulk.core.cells import Moment, Number, Unfit
from dynamodb_bulk.core.sources.arrays import holds, is_view

FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31, counted from 1970
NUMBER_TEXT = pa.opaque(pa.string(), "number", "dynamodb_bulk")  # with the digits that the source wrote
_OURS = ("dynamodb_bulk", "pandas")  # the opaque types that sources make; any other is just its storage


def simplified(array: pa.Array) -> pa.Array:
    """The same values in the plainest layout that holds them."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return simplified(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(kind):
        return simplified(pc.run_end_decode(array))
    if isinstance(kind, pa.JsonType) or (isinstance(kind, pa.OpaqueType) and kind.vendor_name not in _OURS):
        return simplified(array.storage)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return array.cast(pa.string())
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return array.cast(pa.binary())
    return array


def takable(array: pa.Array) -> pa.Array:
    """The same values without views or runs at any depth, since Arrow cannot pick rows out of those."""
    if not holds(array.type, _is_untakable):
        return array
    array = simplified(array.storage if isinstance(array, pa.ExtensionArray) else array)
    kind, missing = array.type, array.is_null() if array.null_count else None
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(map(takable, array.flatten()), [each.name for each in kind], mask=missing)
    if not (is_list(kind) or pa.types.is_map(kind)):
        return array
    children, offsets = flattened(array)
    if is_list(kind):
        return pa.ListArray.from_arrays(offsets, takable(children), mask=missing)
    return pa.MapArray.from_arrays(offsets, *map(takable, children.flatten()), mask=missing)


def _is_untakable(kind: pa.DataType) -> bool:
    return is_view(kind) or pa.types.is_run_end_encoded(kind)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    ) and not pa.types.is_map(kind)


def flattened(array: pa.Array) -> tuple[pa.Array, np.ndarray[Any, Any]]:
    """The elements of a list array, or the entries of a map array, and offsets into them from 0."""
    if pa.types.is_map(array.type):
        array = array.view(pa.list_(array.type.field(0)))
    offsets = np.zeros(len(array) + 1, np.int32)
    np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy(), out=offsets[1:])
    return array.flatten(), offsets


def to_python(array: pa.Array) -> list[Any]:
    array = simplified(array)
    values = _values(array)
    if array.null_count:
        return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]
    return values


def to_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    return to_python(batch.to_struct_array())


def _values(array: pa.Array) -> list[Any]:
    kind = array.type
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        if len(set(names)) < len(names):
            return [Unfit("", "has two fields with one name")] * len(array)
        fields = [to_python(each) for each in array.flatten()]
        return [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)] or [{}] * len(array)
    if is_list(kind) or pa.types.is_map(kind):
        children, offsets = flattened(array)
        if is_list(kind):
            elements = to_python(children)
            return [elements[start:end] for start, end in pairwise(offsets.tolist())]
        entries = list(zip(*map(to_python, children.flatten()), strict=True))
        return [_map(entries[start:end]) for start, end in pairwise(offsets.tolist())]
    if pa.types.is_timestamp(kind):
        times = array.view(pa.int64()).fill_null(0).to_numpy().view(f"datetime64[{kind.unit}]")
        return [Moment(text + "Z" * bool(kind.tz)) for text in np.datetime_as_string(times).tolist()]
    if pa.types.is_date(kind):
        days = array.cast(pa.date32(), safe=False).view(pa.int32()).fill_null(0).to_numpy().astype("datetime64[D]")
        return [
            Unfit(f"{day} days from 1970", "has a year outside 1 to 9999") if isinstance(day, int) else day
            for day in days.tolist()
        ]
    if kind == pa.time64("ns"):
        texts = array.cast(pa.string()).fill_null("").to_pylist()
        return [text[:-3] if text.endswith("000") else Unfit(text, "is finer than a microsecond") for text in texts]
    if pa.types.is_float16(kind) or pa.types.is_float32(kind):
        floats = array.to_numpy(zero_copy_only=False)
        return [Number(str(each)) if np.isfinite(each) else float(each) for each in floats]
    if "pandas" in (getattr(kind, "vendor_name", ""), getattr(kind, "extension_name", "").partition(".")[0]):
        cause = "holds a pandas period or interval, which DynamoDB has no type for; convert it or leave it out"
        return [Unfit(str(each), cause) for each in array.storage.to_pylist()]
    if pa.types.is_duration(kind):
        return [
            Unfit(f"{each} {kind.unit}", "holds a duration, which DynamoDB has no type for; convert it or leave it out")
            for each in array.view(pa.int64()).to_pylist()
        ]
    return list(array.to_pylist())


def _map(entries: list[tuple[Any, ...]]) -> Any:
    try:
        members: dict[Any, Any] = dict(entries)
    except TypeError:
        return Unfit(repr(entries), "is a map whose keys cannot become names")
    return members if len(members) == len(entries) else Unfit(repr(entries), "is a map with a repeated key")
