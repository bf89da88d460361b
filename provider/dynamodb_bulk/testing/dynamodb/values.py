"""DynamoDB's rules for typed values: what is well formed, how it is stored and how large it is."""

import base64
import re
from decimal import Decimal
from functools import lru_cache
from sys import intern
from typing import Any

from dynamodb_bulk.testing.logs import Item, Value

INVALID = "One or more parameter values were invalid: "
TYPES = ("B", "BOOL", "BS", "L", "M", "N", "NS", "NULL", "S", "SS")

_NUMBER = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,100}))?")
_TOO_DEEP = "Nesting Levels have exceeded supported limits"
_SET_NAMES = {"SS": "string", "NS": "number", "BS": "binary"}


class Malformed(Exception):
    """Not DynamoDB JSON at all. In a bulk put, this stops the object."""


class Invalid(Exception):
    """Readable but not allowed. In a bulk put this fails one record, whose report row may show its image."""

    def __init__(self, message: str, *, with_image: bool = False) -> None:
        super().__init__(message)
        self.with_image = with_image


class Repeating(dict[str, Any]):
    """A JSON object in which the member ``repeated`` occurs more than once."""

    repeated: str


@lru_cache(maxsize=4096)
def read_number(text: str) -> tuple[str, int]:
    """The stored form of a number, and its size."""
    if text.isdigit() and text.isascii() and text[0] != "0" and len(text) <= 38:  # a shortcut for plain integers
        return text, 2 + (len(text) - 1) // 2 - (len(text) - len(text.rstrip("0"))) // 2
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise Malformed("Expected a valid numeric value")
    sign, whole, fraction, written_exponent = match.groups("")
    padded = (whole + fraction).lstrip("0")
    digits = padded.rstrip("0")
    power = int(written_exponent or 0)
    # The powers of ten of the last and of the first significant digit. Zero is judged by its written exponent.
    low = power - len(fraction) + len(padded) - len(digits)
    high = low + len(digits) - 1 if digits else power
    if len(digits) > 38:
        raise Invalid("Attempting to store more than 38 significant digits in a Number")
    if high > 125:
        raise Invalid("Number overflow. Attempting to store a number with magnitude larger than supported range")
    if high < -130:
        raise Invalid("Number underflow. Attempting to store a number with magnitude smaller than supported range")
    if not digits:
        return "0", 1
    if low >= 0:
        plain = digits + "0" * low
    elif high >= 0:
        plain = f"{digits[: high + 1]}.{digits[high + 1 :]}"
    else:
        plain = "0." + "0" * (-high - 1) + digits
    size = 2 + high // 2 - low // 2  # one byte, plus one for each pair of digits counted from the decimal point
    return ("-" + plain, min(size + 1, 21)) if sign == "-" else (plain, size)


def _text_size(text: Any) -> int:
    if type(text) is not str:
        raise Malformed("Expected a quoted char sequence")
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise Malformed("Expected a Unicode sequence with UTF-8 binary encoding") from None


def _binary(content: Any) -> bytes:
    try:
        return content if isinstance(content, bytes) else base64.b64decode(content, validate=True)
    except (TypeError, ValueError):
        raise Malformed("Expected a binary value in base64-encoded format") from None


class Reader:
    """Turns attributes into their stored form.

    It notes the first ``Invalid`` and reads on, since something ``Malformed`` further on takes precedence.
    """

    __slots__ = ("bulk", "problem")

    def __init__(self, *, bulk: bool = False) -> None:
        self.bulk = bulk
        self.problem: Invalid | None = None

    def attributes(self, raw: Any, level: int = 1) -> tuple[Item, int]:
        if type(raw) is not dict:
            if not isinstance(raw, Repeating):
                raise Malformed("Expected character {")
            self._note(f"Value for Item.{raw.repeated} is ambiguous")
        stored = {}
        total = 0
        for name, value in raw.items():
            name_size = len(name) if name.isascii() else _text_size(name)
            if not 0 < name_size < 65_536:
                self._note(INVALID + ("Attribute name is too large" if name else "Empty attribute name"))
            # Every item repeats the names, so they are kept once.
            stored[intern(name)], size = self.value(value, level)
            total += name_size + size
        return stored, total

    def value(self, raw: Any, level: int = 1) -> tuple[Value, int]:
        if type(raw) is not dict or len(raw) != 1:
            if not isinstance(raw, dict):
                raise Malformed("Expected character {")
            raise Malformed(
                "Expected character }" if raw else f"Expected DynamoDB type to be one of {', '.join(TYPES)}"
            )
        if level > 32:
            self._note(_TOO_DEEP, with_image=True)
        ((kind, content),) = raw.items()
        if kind == "S":
            return raw, len(content) if type(content) is str and content.isascii() else _text_size(content)
        if kind == "N":
            text, size = self._number(content)
            return (raw if text == content else {"N": text}), size
        if kind == "BOOL" or kind == "NULL":
            if type(content) is not bool:
                raise Malformed("Expected a boolean value")
            if kind == "NULL" and not content:
                self._note(INVALID + "Null attribute value types must have the value of true")
            return raw, 1
        if kind == "B":
            data = _binary(content)
            return {"B": data}, len(data)
        if kind == "M" or kind == "L":
            return self._container(kind, content, level)
        if kind in _SET_NAMES:
            return self._set(kind, content)
        raise Malformed(f"Expected DynamoDB type to be one of {', '.join(TYPES)}")

    def _number(self, content: Any) -> tuple[str, int]:
        if type(content) is not str:
            raise Malformed("Expected a quoted char sequence")
        try:
            return read_number(content)
        except Invalid as problem:
            self._note(str(problem))
            return content, 21

    def _container(self, kind: str, content: Any, level: int) -> tuple[Value, int]:
        if level >= 64:
            raise Malformed(f"{_TOO_DEEP}: attributes in the item have nested levels beyond the supported limit")
        if level >= 32 and self.bulk:
            self._note(_TOO_DEEP, with_image=True)
        if kind == "M":
            members, size = self.attributes(content, level + 1)
            return {"M": members}, 3 + len(members) + size
        if type(content) is not list:
            raise Malformed("Expected character [")
        elements = []
        total = 3
        for raw in content:
            element, size = self.value(raw, level + 1)
            elements.append(element)
            total += 1 + size
        return {"L": elements}, total

    def _set(self, kind: str, content: Any) -> tuple[Value, int]:
        if type(content) is not list:
            raise Malformed("Expected character [")
        if not content:
            self._note(f"{INVALID}An {_SET_NAMES[kind]} set  may not be empty")
        read = [self.value({kind[0]: member}) for member in content]
        members = list(dict.fromkeys(value[kind[0]] for value, _ in read))
        if len(members) < len(content) and not self.bulk:
            self._note(INVALID + "Input collection contains duplicates.")
        # A bulk put drops repeats, but only after it has counted their bytes.
        return {kind: members}, sum(size for _, size in read)

    def _note(self, message: str, *, with_image: bool = False) -> None:
        self.problem = self.problem or Invalid(message, with_image=with_image)


def read_attributes(raw: Any) -> tuple[Item, int]:
    """The stored form and the size of attributes, by PutItem's rules."""
    reader = Reader()
    item, size = reader.attributes(raw)
    if reader.problem:
        raise reader.problem
    return item, size


def plain(value: Value) -> Any:
    """The content of a scalar, in a form that orders as DynamoDB orders it."""
    ((kind, content),) = value.items()
    return Decimal(content) if kind == "N" else content


def same(left: Value, right: Value) -> bool:
    """Equality of stored values, in which sets have no order."""
    if left == right:
        return True
    ((kind, ours),) = left.items()
    if (theirs := right.get(kind)) is None:
        return False
    if kind == "M":
        return ours.keys() == theirs.keys() and all(same(value, theirs[name]) for name, value in ours.items())
    if kind == "L":
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    return kind in _SET_NAMES and set(ours) == set(theirs)
