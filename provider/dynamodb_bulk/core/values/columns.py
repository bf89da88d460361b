"""Whole columns as canonical DynamoDB JSON, built with Arrow kernels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dynamodb_bulk.core.items import MAX_DEPTH, to_json
from dynamodb_bulk.core.templates import Field
from dynamodb_bulk.core.values import leaves, texts
from dynamodb_bulk.core.values.convert import MAX_NAME_BYTES, NULL_VALUE, Converter
from dynamodb_bulk.core.values.from_arrow import flattened, is_list, simplified
from dynamodb_bulk.core.values.texts import Mask, Piece, Text

NULL_TEXT = to_json(NULL_VALUE)
_ISO_SLICES = {"%Y": (0, 4), "%m": (5, 7), "%d": (8, 10), "%H": (11, 13), "%M": (14, 16), "%S": (17, 19)}


def encode(array: pa.Array, wanted: str | None, converter: Converter, depth: int = 1) -> Text:
    """Each cell as a typed value such as {"N":"1"}."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) < len(array):
        distinct = encode(array.dictionary, wanted, converter, depth)
        if distinct.odd is None:
            return Text([distinct.joined(len(array.dictionary)).take(array.indices)])
    array = simplified(array)
    kind = array.type
    if array.null_count == len(array):
        return Text([pa.nulls(len(array), pa.binary())])
    if wanted == "JSON" and not pa.types.is_string(kind):
        wanted = None
    if found := leaves.typed(array, wanted, converter) if wanted else leaves.natural(array):
        return tagged(*found)
    if wanted is None and depth < MAX_DEPTH:
        if pa.types.is_struct(kind) and _has_fit_names(kind):
            return _struct(array, converter, depth)
        if is_list(kind):
            return _list(array, converter, depth)
        if pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
            return _map(array, converter, depth)
    return all_odd(len(array))


def tagged(kind: str, text: Text) -> Text:
    quote = b"" if kind == "BOOL" else b'"'
    return text.within(b'{"%b":%b' % (kind.encode(), quote), quote + b"}")


def all_odd(rows: int) -> Text:
    return Text([pa.nulls(rows, pa.binary())], np.ones(rows, bool))


def formatted(array: pa.Array, field: Field, declared: str | None, converter: Converter) -> Text:
    """What a template's field puts in, escaped."""
    array = simplified(array)
    if declared not in (None, "S", field.type) and (field.spec or declared not in ("N", "TIMESTAMP")):
        return all_odd(len(array))
    if not field.spec and (found := leaves.typed(array, declared or "S", converter)):
        text = found[1].joined(len(array))
        return Text([texts.without(text, texts.lengths(text) == 0)], found[1].odd)
    if (width := re.fullmatch(r"(?:0([0-9]+))?d", field.spec)) and (found := leaves.typed(array, "N", converter)):
        digits = found[1].joined(len(array)).view(pa.string())
        odd = texts.either(found[1].odd, texts.mask(pc.invert(pc.ascii_is_decimal(digits))))
        return Text([pc.ascii_lpad(digits, int(width[1] or 0), "0").view(pa.binary())], odd)
    parts = re.findall(r"%.?|[^%]+", field.spec)
    simple = all(part in _ISO_SLICES for part in parts if part[0] == "%")
    if pa.types.is_date32(array.type):
        array = array.cast(pa.timestamp("s"))
    if field.type == "TIMESTAMP" and simple and (found := leaves.typed(array, "TIMESTAMP", converter)):
        iso = found[1].joined(len(array))
        pieces = [pc.binary_slice(iso, *_ISO_SLICES[part]) if part[0] == "%" else to_json(part)[1:-1] for part in parts]
        return Text(pieces, found[1].odd)
    return all_odd(len(array))


def members(values: Sequence[tuple[str, Text]], rows: int, absent: int = 0) -> list[Piece]:
    """The inside of a JSON object, sorted by name. `absent` rows lack the whole object, and so every member."""
    named = [(to_json(name) + b":", text) for name, text in sorted(values, key=lambda each: each[0])]
    constant = [text.nulls == absent for _, text in named]
    # Commas go after the members before one that is always there, and before those after it.
    anchor = constant.index(True) if True in constant else -1
    pieces: list[Piece] = []
    for at, (name, text) in enumerate(named):
        member = text.within(b"," * (at > anchor) + name, b"," * (at < anchor))
        pieces += member.pieces if constant[at] else [member.joined(rows).fill_null(texts.scalar(b""))]
    return pieces if anchor >= 0 else [pc.binary_replace_slice(Text(pieces).joined(rows), 0, 1, b"")]


def or_null(text: Text, rows: int) -> Text:
    return Text([text.joined(rows).fill_null(texts.scalar(NULL_TEXT))], text.odd) if text.nulls else text


def _has_fit_names(kind: pa.StructType) -> bool:
    names = [field.name for field in kind]
    return len(set(names)) == len(names) and all(0 < len(name.encode()) <= MAX_NAME_BYTES for name in names)


def _struct(array: pa.Array, converter: Converter, depth: int) -> Text:
    rows = len(array)
    fields = [encode(each, None, converter, depth + 1) for each in array.flatten()]
    if converter.keep_nulls:
        fields = [or_null(each, rows) for each in fields]
    absent = 0 if converter.keep_nulls else array.null_count
    pieces = members(list(zip((field.name for field in array.type), fields, strict=True)), rows, absent)
    if Text(pieces).nulls < array.null_count:
        pieces.append(texts.without(Text([]).joined(rows), texts.mask(array.is_null())))
    return Text([b'{"M":{', *pieces, b"}}"], texts.either(*(each.odd for each in fields)))


def _list(array: pa.Array, converter: Converter, depth: int) -> Text:
    children, offsets = flattened(array)
    elements = or_null(encode(children, None, converter, depth + 1), len(children))
    match elements.pieces:
        # Where no list is empty, the text around each element can go into the separator, which saves a copy.
        case [bytes() as before, *inner, bytes() as after] if np.diff(offsets).all():
            return _gathered(array, Text(inner, elements.odd), offsets, after + b"," + before).within(
                b'{"L":[' + before, after + b"]}"
            )
    return _gathered(array, elements, offsets).within(b'{"L":[', b"]}")


def _map(array: pa.Array, converter: Converter, depth: int) -> Text:
    entries, offsets = flattened(array)
    if not len(entries):
        return _gathered(array, Text([]), offsets).within(b'{"M":{', b"}}")
    parents = np.repeat(np.arange(len(array)), np.diff(offsets))
    keys, values = entries.flatten()
    order = pc.sort_indices(pa.table({"parent": parents, "key": keys}), [("parent", "ascending"), ("key", "ascending")])
    keys, values = keys.take(order), values.take(order)
    repeated = np.append(False, texts.mask(pc.equal(keys[1:], keys[:-1])) & (parents[1:] == parents[:-1]))
    unfit = (texts.lengths(keys) == 0) | (texts.lengths(keys) > MAX_NAME_BYTES)
    value = encode(values, None, converter, depth + 1)
    value = or_null(value, len(keys)) if converter.keep_nulls else value
    odd = texts.either(repeated, unfit, value.odd)
    member = Text([b'"', texts.escaped(keys), b'":', *value.pieces]).joined(len(keys))
    kept = np.append(0, np.cumsum(texts.mask(member.is_valid())))[offsets].astype(np.int32)
    inside = _gathered(array, Text([member.drop_null()]), kept)
    return Text([b'{"M":{', *inside.pieces, b"}}"], _any_within(odd, offsets))


def _gathered(array: pa.Array, elements: Text, offsets: np.ndarray[Any, Any], separator: bytes = b",") -> Text:
    """The elements of each row, joined."""
    missing = array.is_null() if array.null_count else None
    lists = pa.ListArray.from_arrays(offsets, elements.joined(int(offsets[-1])), mask=missing)
    return Text([pc.binary_join(lists, texts.scalar(separator))], _any_within(elements.odd, offsets))


def _any_within(odd: Mask | None, offsets: np.ndarray[Any, Any]) -> Mask | None:
    return None if odd is None else np.diff(np.append(0, np.cumsum(odd))[offsets]) > 0
