"""The table's rules, applied to the output of either encoder."""

from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dynamodb_bulk.core import items
from dynamodb_bulk.core.sources.base import Problem
from dynamodb_bulk.core.staging.encode import Encoded
from dynamodb_bulk.core.staging.shape import Shape
from dynamodb_bulk.core.table import Table
from dynamodb_bulk.core.values import texts
from dynamodb_bulk.core.values.texts import Mask

_KEY_BYTES = {"partition": 2048, "sort": 1024}
_SORTABLE = r'^\{"(N":"|S":"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d\.\d{6}Z?)?"\}$)'
_VECTOR = r'^\{"L":\[(\{"N":"[^"]*"\},?)*\]\}$'

Refuse = Callable[[Mask, str | None, str], None]


def check(encoded: Encoded, shape: Shape, operands: list[str]) -> Mask:
    """Add to `encoded.problems`, and tell which rows have a usable key. `operands` are what the condition reads."""
    table, values = shape.table, encoded.values

    def refuse(rows: Mask, attribute: str | None, cause: str) -> None:
        if rows.any():
            problem = Problem(cause, attribute and shape.column_of(attribute))
            for at in np.flatnonzero(rows).tolist():
                encoded.problems.setdefault(at, problem)

    keyed = np.ones(len(encoded.lines), bool)
    for name, role in zip(table.key, _KEY_BYTES, strict=False):
        missing = texts.mask(values[name].is_null())
        refuse(missing, name, f"the {role} key is missing or empty")
        keyed &= ~(missing | _unfit_key(values[name], name, role, "", table, refuse))
    for index in table.indexes:
        for role, names in (("partition", index.partition), ("sort", index.sort)):
            for name in names:
                _unfit_key(values[name], name, role, f" of the index {index.name}", table, refuse)
    for name in table.key_types.keys() - {*table.key, *(name for index in table.indexes for name in index.keys)}:
        _unfit_key(values[name], name, "partition", " of a vector index", table, refuse)

    version = shape.options.version_attribute
    for name in operands:
        what = "version" if name == version else "value that the condition needs"
        refuse(texts.mask(values[name].is_null()), name, f"the {what} is missing")
    if version and version in operands:
        cause = "the version is neither a number nor a timestamp; as text, say which with types (N or TIMESTAMP)"
        refuse(_unlike(values[version], _SORTABLE), version, cause)

    for name, dimensions in table.vectors.items():
        length = pc.count_substring(values[name], b'"N"')
        unfit = _unlike(values[name], _VECTOR) | texts.mask(pc.not_equal(length, dimensions))
        refuse(unfit, name, f"its vector index needs a list of exactly {dimensions} numbers")
    if table.ttl_attribute:
        cause = "looks like milliseconds, where epoch seconds are needed"
        refuse(
            texts.mask(pc.match_substring_regex(values[table.ttl_attribute], r'^\{"N":"\d{12}')),
            table.ttl_attribute,
            cause,
        )

    # JSON is always longer than the item that it describes, so only long lines need measuring.
    copies = 1 + sum(index.local for index in table.indexes)
    too_large = _measured(
        encoded.lines, items.MAX_ITEM_BYTES // copies, lambda record: _too_large(record["Item"], table)
    )
    with_indexes = ", with its local index entries," * (copies > 1)
    refuse(too_large, None, f"the item{with_indexes} is larger than DynamoDB's 400 KB")
    return keyed


def _unlike(values: pa.Array, pattern: str) -> Mask:
    return texts.mask(pc.invert(pc.match_substring_regex(values, pattern)))


def _unfit_key(values: pa.Array, name: str, role: str, owner: str, table: Table, refuse: Refuse) -> Mask:
    kind, limit = table.key_types[name], _KEY_BYTES[role]
    mistyped = texts.mask(pc.invert(pc.starts_with(values, f'{{"{kind}"')))
    refuse(mistyped, name, f"the {role} key{owner} must be of type {kind}")
    too_long = _measured(values, limit, lambda value: items.value_size(value) > limit)
    refuse(too_long, name, f"the {role} key{owner} is longer than {limit:,} bytes")
    return mistyped | too_long


def _measured(documents: pa.Array, above: int, fails: Callable[[items.Item], bool]) -> Mask:
    suspect = texts.lengths(documents) > above
    for at in np.flatnonzero(suspect).tolist():
        suspect[at] = documents[at].is_valid and fails(msgspec.json.decode(documents[at].as_py()))
    return suspect


def _too_large(item: items.Item, table: Table) -> bool:
    local = sum(items.entry_size(item, table, index) for index in table.indexes if index.local)
    return items.size(item) + local > items.MAX_ITEM_BYTES
