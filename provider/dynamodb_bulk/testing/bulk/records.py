"""Judges one record: it stops its object, fails alone, or may be written."""

from typing import Any, NamedTuple

import msgspec

from dynamodb_bulk.testing.dynamodb.conditions import Bindings
from dynamodb_bulk.testing.dynamodb.expressions import Node, parse_condition
from dynamodb_bulk.testing.dynamodb.schema import Schema, Stored
from dynamodb_bulk.testing.dynamodb.values import Invalid, Malformed, Reader, Repeating
from dynamodb_bulk.testing.logs import Item, Key

_FIELDS = frozenset({"Item", "ConditionExpression", "ExpressionAttributeNames", "ExpressionAttributeValues"})
_MAX_VALUES_JSON = 2_097_152
_MAX_EXPRESSION = 1024 * 1024


class Put(NamedTuple):
    key: Key
    stored: Stored
    condition: tuple[Bindings, Node] | None

    def allowed_over(self, old: Stored | None) -> bool:
        return self.condition is None or self.condition[0].holds(self.condition[1], old.item if old else {})


class Rejection(NamedTuple):
    message: str
    item: Item
    with_image: bool


def judge(record: dict[str, Any], length: int, schema: Schema) -> Put | Rejection:
    """Raises ``Malformed`` for a record that stops its object. ``length`` is its size in the input."""
    if not _FIELDS.issuperset(record):
        raise Malformed("Unexpected top-level field")
    if "Item" not in record:
        raise Malformed("Expected 'Item' top level container")
    if isinstance(record, Repeating):
        raise Malformed("Expected character }")
    reader = Reader(bulk=True)
    stored = Stored(*reader.attributes(record["Item"]))
    if len(record) > 1:
        _check_condition_fields(record, length)
    try:
        if reader.problem:
            raise reader.problem
        return Put(schema.check(stored), stored, _condition(record) if "ConditionExpression" in record else None)
    except Invalid as problem:
        return Rejection(str(problem), stored.item, problem.with_image)


def _check_condition_fields(record: dict[str, Any], length: int) -> None:
    names, values = record.get("ExpressionAttributeNames", {}), record.get("ExpressionAttributeValues", {})
    if not isinstance(record.get("ConditionExpression", ""), str):
        raise Malformed("Expected a quoted char sequence")
    if not isinstance(names, dict) or not isinstance(values, dict):
        raise Malformed("Expected character {")
    if length > _MAX_VALUES_JSON and len(msgspec.json.encode(values)) > _MAX_VALUES_JSON:
        raise Malformed("ExpressionAttributeValues exceeds max size")


def _condition(record: dict[str, Any]) -> tuple[Bindings, Node]:
    text = record["ConditionExpression"]
    expression = parse_condition(text)
    bindings = Bindings(record, [expression])
    if len(text) + bindings.size >= _MAX_EXPRESSION:
        raise Invalid("Expression size has exceeded the maximum allowed size;")
    return bindings, expression.root
