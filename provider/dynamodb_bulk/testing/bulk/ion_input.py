"""Splits Ion text into records, in the shape of DynamoDB JSON."""

import re
from collections.abc import Iterator
from typing import Any

from amazon.ion import simpleion
from amazon.ion.core import IonType
from amazon.ion.simple_types import IonPyNull

from dynamodb_bulk.testing.bulk.json_input import CUT_SHORT, Unparsable, members
from dynamodb_bulk.testing.dynamodb.values import Malformed

_SETS = {"$dynamodb_SS": "SS", "$dynamodb_NS": "NS", "$dynamodb_BS": "BS"}
_COMMENT = rb"//[^\n]*|/\*.*?\*/"
# Braces, and everything in which a brace does not count: blobs, long and short strings, symbols and comments.
_BRACES = re.compile(
    rb"\{\{[\sA-Za-z0-9+/=]*\}\}|'''(?:\\.|[^\\])*?'''|\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'|" + _COMMENT + rb"|[{}]",
    re.DOTALL,
)
_FILLER = re.compile(rb"(?:\s|\$ion_1_0|" + _COMMENT + rb")*+", re.DOTALL)


def read_ion(data: bytes) -> Iterator[tuple[Any, int]]:
    """Each record, with the offset of the byte after it.

    The library tells no offsets and reads ahead, so it is given one record at a time.
    """
    start = depth = 0
    for token in _BRACES.finditer(data):
        depth += (token[0] == b"{") - (token[0] == b"}")
        if token[0] == b"}" and depth <= 0:
            for value in _load(data[start : token.end()], token.end()):
                yield _record(value, token.end()), token.end()
            start = token.end()
    if not _FILLER.fullmatch(data, start):
        raise Unparsable(CUT_SHORT if depth else "Unexpected token", len(data))


def _load(text: bytes, offset: int) -> list[Any]:
    try:
        return list(simpleion.loads(text.decode(), single_value=False))
    except Exception:  # the library's C and Python readers raise many unrelated types
        raise Unparsable("Unexpected token", offset) from None


def _record(value: Any, offset: int) -> Any:
    try:
        if not _is(value, IonType.STRUCT):
            raise Malformed("Unexpected token")
        return members([(name, _field(name, content)) for name, content in value.items()])
    except Malformed as problem:
        raise Unparsable(str(problem), offset) from None


def _field(name: str, value: Any) -> Any:
    if name == "ConditionExpression":
        return _text(value)
    if name not in ("Item", "ExpressionAttributeNames", "ExpressionAttributeValues"):
        return None  # refused by its name, as in JSON
    if not _is(value, IonType.STRUCT):
        raise Malformed("Expected character {")
    convert = _text if name == "ExpressionAttributeNames" else _typed
    return members([(member, convert(content)) for member, content in value.items()])


def _is(value: Any, kind: Any) -> bool:
    return value.ion_type is kind and not isinstance(value, IonPyNull) and not value.ion_annotations


def _text(value: Any) -> str:
    if not _is(value, IonType.STRING):
        raise Malformed("Expected a quoted char sequence")
    return "".join(value)


def _typed(value: Any) -> dict[str, Any]:
    if annotations := [annotation.text for annotation in value.ion_annotations]:
        return _set(value, annotations)
    if value.ion_type is IonType.NULL:
        return {"NULL": True}
    if _is(value, IonType.STRING):
        return {"S": _text(value)}
    if _is(value, IonType.DECIMAL):
        return {"N": str(value)}
    if _is(value, IonType.BOOL):
        return {"BOOL": bool(value)}
    if _is(value, IonType.BLOB):
        return {"B": bytes(value)}
    if _is(value, IonType.LIST):
        return {"L": [_typed(element) for element in value]}
    if _is(value, IonType.STRUCT):
        return {"M": members([(name, _typed(member)) for name, member in value.items()])}
    raise Malformed(f"Unsupported Ion value of type {value.ion_type.name.lower()}")


def _set(value: Any, annotations: list[str]) -> dict[str, Any]:
    kind = _SETS.get(annotations[0])
    if kind is None or len(annotations) > 1 or value.ion_type is not IonType.LIST or isinstance(value, IonPyNull):
        raise Malformed("Unsupported Ion annotation")
    elements = [_typed(element) for element in value]
    if not all(kind[0] in element for element in elements):
        raise Malformed(f"Unsupported Ion value in a {annotations[0]} list")
    return {kind: [element[kind[0]] for element in elements]}
