"""Splits DynamoDB JSON into records. It is a stream of values, in which lines mean nothing."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dynamodb_bulk.testing.dynamodb.values import Malformed, Repeating

CUT_SHORT = "Unexpected end of item"

_BLANK = re.compile(r"[ \t\r\n]*")


class Unparsable(Malformed):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) == 1:  # as every typed value has; a literal is faster than the constructor
        ((name, value),) = pairs
        return {name: value}
    unique = dict(pairs)
    if len(unique) == len(pairs):
        return unique
    repeating = Repeating(unique)
    repeating.repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
    return repeating


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_DECODER = json.JSONDecoder(object_pairs_hook=members, parse_constant=_refuse_constant)


def read_json(data: bytes) -> Iterator[tuple[Any, int]]:
    """Each record, with the offset of the byte after it."""
    # Bad bytes become lone surrogates, which are refused only when their record is reached.
    text = data.decode(errors="surrogateescape")
    one_byte_each = len(text) == len(data)
    last = len(text.rstrip())
    end = offset = 0
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]  # it always matches
        previous = end
        if text[start] != "{":
            raise Unparsable("Unexpected token", offset + start - previous + 1)
        try:
            record, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos >= last or error.msg.startswith("Unterminated"):
                raise Unparsable(CUT_SHORT, len(data)) from None
            raise Unparsable("Unexpected token", offset + error.pos - previous + 1) from None
        except ValueError:
            raise Unparsable("Unexpected token", offset + 1) from None
        except RecursionError:
            raise Unparsable("Nesting Levels have exceeded supported limits: too many levels", offset + 1) from None
        offset += end - previous if one_byte_each else len(text[previous:end].encode(errors="surrogateescape"))
        yield record, offset
