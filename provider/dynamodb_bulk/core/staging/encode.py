"""The two encoders, for batches with a schema and without. Both give an `Encoded`."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dynamodb_bulk.core import items
from dynamodb_bulk.core.cells import Invalid
from dynamodb_bulk.core.errors import SourceError
from dynamodb_bulk.core.items import Item, to_json
from dynamodb_bulk.core.sources.base import Columns, Problem, Records
from dynamodb_bulk.core.staging.shape import Rule, Shape
from dynamodb_bulk.core.values import columns, leaves, texts
from dynamodb_bulk.core.values.convert import NULL_VALUE
from dynamodb_bulk.core.values.from_arrow import simplified, to_python, to_rows
from dynamodb_bulk.core.values.texts import Mask, Text


@dataclass
class Encoded:
    lines: pa.Array  # canonical records without conditions; meaningless for rows with a problem
    compared: pa.Array | None  # the same without the attributes in `ignore_changes`
    values: dict[str, Text]  # the watched attributes as typed JSON
    problems: dict[int, Problem]


def encode_columns(batch: Columns, shape: Shape, watched: Collection[str]) -> Encoded:
    data, rows = batch.data, batch.data.num_rows
    problems = dict(batch.problems)
    attributes: dict[str, Text] = {}
    values = dict.fromkeys(watched, Text([pa.nulls(rows, pa.binary())]))
    present = set(data.schema.names)
    for rule in shape.rules(data.schema.names):
        if not rule.attribute:
            raise SourceError("A column has no name. Name it, or leave it out with `columns`.")
        if not present.issuperset(rule.inputs):
            continue
        text, causes = _attribute(data, rule, shape)
        for at, cause in causes.items():
            problems.setdefault(at, Problem(cause, ", ".join(rule.inputs)))
        if rule.is_key and (empty := text.lengths(rows) == len(b'{"S":""}')).any():
            text = Text([texts.without(text.joined(rows), empty)])
        if rule.attribute in values:
            values[rule.attribute] = text
        attributes[rule.attribute] = (
            columns.or_null(text, rows) if shape.converter.keep_nulls and not rule.is_key else text
        )

    def lines(ignored: Collection[str]) -> pa.Array:
        inside = columns.members([each for each in attributes.items() if each[0] not in ignored], rows)
        return Text([b'{"Item":{', *inside, b"}}\n"]).joined(rows)

    ignored = shape.options.ignore_changes
    return Encoded(lines(()), lines(ignored) if ignored else None, values, problems)


def _attribute(data: pa.RecordBatch, rule: Rule, shape: Shape) -> tuple[Text, dict[int, str]]:
    rows, converter = data.num_rows, shape.converter
    if rule.template:
        parts = [
            Text([to_json(part)[1:-1]])
            if isinstance(part, str)
            else columns.formatted(data[part.column], part, shape.declared(part), converter)
            for part in rule.template
        ]
        whole = Text([piece for part in parts for piece in part.pieces], texts.either(*(part.odd for part in parts)))
        text = columns.tagged("S", whole) if rule.type in (None, "S") else columns.all_odd(rows)
        inputs = data.select(sorted(set(rule.inputs)))
        return columns.settled(text, rows, lambda odd: to_rows(inputs.filter(odd)), partial(shape.value, rule))
    if rule.column is None:
        constant = shape.value(rule, {})
        return Text([to_json(constant) if constant else pa.nulls(rows, pa.binary())]), {}

    name, array = rule.column, simplified(data[rule.column])
    if rule.lifetime is None:
        text = columns.encode(array, rule.type, converter)
    elif start := leaves.seconds(array):
        text = columns.encode(pc.add(start[0], int(rule.lifetime.total_seconds())), "TTL", converter)
        text.odd = texts.either(text.odd, start[1])
    else:
        text = columns.all_odd(rows)

    def cells(odd: Mask) -> list[Any]:
        return to_python(array.filter(odd))

    return columns.settled(text, rows, cells, lambda cell: shape.value(rule, {name: cell}))


def encode_records(batch: Records, shape: Shape, watched: Collection[str]) -> Encoded:
    rules = shape.special_rules(typed=batch.typed, finished=batch.finished)
    special = [rule.attribute for rule in rules]
    copies_others = batch.finished or not shape.options.columns
    members, value_of, keep_nulls = shape.converter.members, shape.value, shape.converter.keep_nulls
    problems = dict(batch.problems)
    made: list[Item] = []
    lines: list[bytes] = []
    for at, row in enumerate(batch.data):
        try:
            others = row.copy() if copies_others else {}
            for name in special:
                others.pop(name, None)
            item = members(others)
            for rule in rules:
                if typed := value_of(rule, row):
                    item[rule.attribute] = typed
                elif keep_nulls and not rule.is_key and all(name in row for name in rule.inputs):
                    item[rule.attribute] = NULL_VALUE
            lines.append(items.line(item))
        except (Invalid, UnicodeEncodeError, RecursionError):
            item, problem = _examine(row, others, rules, shape)
            problems.setdefault(at, problem)
            lines.append(b"")
        made.append(item)

    compared = None
    if ignored := shape.options.ignore_changes:
        kept = ({name: value for name, value in item.items() if name not in ignored} for item in made)
        compared = texts.binary([items.line(item) for item in kept])
    values = {
        name: Text([texts.binary([to_json(item[name]) if name in item else None for item in made])]) for name in watched
    }
    return Encoded(texts.binary(lines), compared, values, problems)


def _examine(row: dict[str, Any], others: dict[str, Any], rules: list[Rule], shape: Shape) -> tuple[Item, Problem]:
    """Find the column at fault, and keep the rest: an invalid row still competes for its key."""
    steps = [(", ".join(rule.inputs), partial(_by_rule, rule, row, shape)) for rule in rules]
    steps += [(str(name), partial(shape.converter.members, {name: value})) for name, value in others.items()]
    item: Item = {}
    problems = []
    for column, step in steps:
        try:
            part = step()
            to_json(part)
            item |= part
        except (Invalid, UnicodeEncodeError) as error:
            problems.append(Problem(columns.cause_of(error), column.encode(errors="backslashreplace").decode()))
        except RecursionError:
            problems.append(Problem("is nested too deeply, or holds itself", column))
    return item, problems[0] if problems else Problem("is nested too deeply")


def _by_rule(rule: Rule, row: dict[str, Any], shape: Shape) -> Item:
    typed = shape.value(rule, row)
    return {rule.attribute: typed} if typed else {}
