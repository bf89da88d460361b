"""The format of `rejects/`: JSON Lines that a person can fix and that load again as a source.

Values that JSON lacks are written as objects with one "$" member, so that a row survives the trip unchanged.
"""

import binascii
import math
import re
from base64 import b64decode, b64encode
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from dynamodb_bulk.core.cells import NULL, Members, Moment, Null, Number, Unfit
from dynamodb_bulk.core.errors import SourceError
from dynamodb_bulk.core.options import Options
from dynamodb_bulk.core.sources.base import Origin, Problem, Records, Unreadable

SUFFIX = ".rejects.jsonl"
VERSION = 1
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_MAX_DEPTH = 100
_SHAPING = ("types", "columns", "rename", "attributes", "ttl", "nulls", "decimal_separator", "date_format")


def reject_line(origin: Origin, file: str, row: int, problem: Problem, **content: Any) -> bytes:
    """One reject. `content` is `data` (a row), `item` (a finished one) or `text`, and perhaps `condition`."""
    document = {"file": file, "row": row, "column": problem.column, "cause": problem.cause}
    tail = {name: _written(value, 0) for name, value in content.items() if value is not None}
    return msgspec.json.encode({**document, **tail, "origin": origin, "version": VERSION}) + b"\n"


def shaping_options(options: Options) -> dict[str, Any]:
    given = options.plain() | ({"attributes": dict(options.attributes)} if options.attributes else {})
    return {name: _written(given[name], 0) for name in _SHAPING if name in given}


def inherited(options: Options, origin: Origin) -> Options:
    """A repaired row must become the item that it would have been, unless the repair says otherwise."""
    before = Options.of({name: _read(value) for name, value in origin.options.items() if name in _SHAPING})
    given = options.plain()
    changes: dict[str, Any] = {}
    for name in origin.options.keys() & _SHAPING:
        if name in ("types", "attributes"):
            changes[name] = {**getattr(before, name), **getattr(options, name)}
        elif name not in given and not (name in ("columns", "rename") and (options.columns or options.rename)):
            changes[name] = getattr(before, name)
    return replace(options, **changes)


def origin_of(document: dict[str, Any]) -> Origin:
    if document.get("version") != VERSION:
        raise SourceError(f'A file named *{SUFFIX} must keep the "origin" and "version" that its load wrote.')
    try:
        return msgspec.convert(document.get("origin"), Origin)
    except msgspec.ValidationError:
        raise SourceError(f'A file named *{SUFFIX} must keep the "origin" that its load wrote.') from None


def batch_of(records: Records) -> Records:
    """The rows inside a batch of rejects."""
    kept: list[int] = []
    data: list[dict[str, Any]] = []
    conditions: dict[int, dict[str, Any]] = {}
    unreadable = list(records.unreadable)
    for at, document in enumerate(records.data):
        row = _read(document.get("data", document.get("item")))
        if not isinstance(row, dict):
            cause = 'the reject has no "data" yet; write the row there as an object'
            text = str(document.get("text", ""))
            unreadable.append(Unreadable(int(records.files[at]), int(records.rows[at]), text, cause))
            continue
        if "condition" in document:
            conditions[len(data)] = document["condition"]
        kept.append(at)
        data.append(row)
    return replace(
        records,
        files=records.files[kept],
        rows=records.rows[kept],
        data=data,
        conditions=conditions,
        unreadable=unreadable,
        problems={new: records.problems[old] for new, old in enumerate(kept) if old in records.problems},
        # Each file holds one kind: staging writes rows, and the service's rejects are items.
        finished=any("item" in document for document in records.data),
    )


def _written(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        return {"$unfit": "nested too deeply to be kept here"}
    kind = type(value)
    if value is None or kind is bool or (kind is str and value.isascii()) or (kind is int and abs(value) < 1 << 63):
        return value
    match value:
        case dict():
            members = {
                name if type(name) is str and name.isascii() else _name(name): _written(each, depth + 1)
                for name, each in value.items()
            }
            return {"$map": members} if len(members) == 1 and next(iter(members)).startswith("$") else members
        case list() | tuple():
            return [_written(each, depth + 1) for each in value]
        case Number() | int() | float() | Decimal():
            text = str(Decimal(value)) if isinstance(value, int) else str(value)
            return msgspec.Raw(text) if _JSON_NUMBER.fullmatch(text) else {"$number": text}
        case Moment() | datetime():
            return {"$timestamp": str(value)}
        case str():
            return str(value) if _is_unicode(value) else {"$unfit": ascii(value)}
        case bytes() | bytearray() | memoryview():
            return {"$binary": b64encode(value).decode()}
        case time():
            return value.isoformat("microseconds")
        case date() | UUID():
            return str(value)
        case Null():
            return {"$null": True}
        case Members():
            return {f"${value.type}": _written(value.values, depth + 1)}
        case set() | frozenset():
            return {"$set": _written(list(value), depth + 1)}
    return {"$unfit": value.text if isinstance(value, Unfit) else str(value)}


def _name(name: Any) -> str:
    return str(name).encode(errors="backslashreplace").decode()


def _is_unicode(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [_read(each) for each in value]
    if not isinstance(value, dict):
        return value
    tag, content = next(iter(value.items())) if len(value) == 1 else ("", None)
    try:
        match tag, content:
            case "$timestamp", str():
                return Moment(content)
            case "$binary", str():
                return b64decode(content, validate=True)
            case "$number", str():
                return Number(content) if math.isfinite(float(content)) else float(content)
            case "$null", _:
                return NULL
            case "$SS" | "$NS" | "$BS", list():
                return Members(tag[1:], _read(content))  # type: ignore[arg-type]
            case "$set", list():
                return set(_read(content))
            case "$map", dict():
                value = content
            case _ if tag.startswith("$"):
                raise ValueError
    except (ValueError, TypeError, binascii.Error):
        return Unfit(str(content), "still holds a value that cannot be stored; replace it")
    return {name: _read(each) for name, each in value.items()}
