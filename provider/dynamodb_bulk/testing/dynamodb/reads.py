"""GetItem, BatchGetItem and Scan."""

import zlib
from bisect import bisect_right
from dataclasses import dataclass
from math import ceil

from dynamodb_bulk.testing.dynamodb.capacity import Units
from dynamodb_bulk.testing.dynamodb.catalog import Catalog
from dynamodb_bulk.testing.dynamodb.conditions import Bindings
from dynamodb_bulk.testing.dynamodb.expressions import parse_condition, parse_projection
from dynamodb_bulk.testing.dynamodb.throttling import Throttling
from dynamodb_bulk.testing.dynamodb.values import Invalid
from dynamodb_bulk.testing.logs import Item
from dynamodb_bulk.testing.scripts import Throttle
from dynamodb_bulk.testing.web.messages import Json, Request, constraint_error

_PAGE_BYTES = 1024 * 1024
_BATCH_BYTES = 16 * 1024 * 1024


class _View:
    """The filter and the projection of one read."""

    def __init__(self, body: Json) -> None:
        self._filter = parse_condition(body["FilterExpression"]) if "FilterExpression" in body else None
        self._paths = parse_projection(body["ProjectionExpression"]) if "ProjectionExpression" in body else None
        self._bindings = Bindings(body, [expression for expression in (self._filter, self._paths) if expression])
        self._attributes = body.get("AttributesToGet")
        self._unit_price = 1.0 if body.get("ConsistentRead") else 0.5

    def admits(self, item: Item) -> bool:
        return self._filter is None or self._bindings.holds(self._filter.root, item)

    def show(self, item: Item) -> Item:
        if self._attributes:
            return {name: item[name] for name in self._attributes if name in item}
        return self._bindings.project(self._paths.root, item) if self._paths else item

    def units(self, size: int) -> float:
        return max(ceil(size / 4096), 1) * self._unit_price


@dataclass
class Reads:
    catalog: Catalog
    throttling: Throttling

    def get_item(self, request: Request) -> Json:
        body = request.json
        table, view = self.catalog.get(request.region, body.get("TableName")), _View(body)
        found = table.items.get(table.schema.read_key(body.get("Key")))
        answer: Json = {"Item": view.show(found.item)} if found else {}
        return answer | _consumed(body, table.name, view.units(found.size if found else 0))

    def batch_get_item(self, request: Request, partial: Throttle | None) -> Json:
        batches = request.json.get("RequestItems") or {}
        if not batches or not all(batch.get("Keys") for batch in batches.values()):
            raise constraint_error(batches, "requestItems", "have length greater than or equal to 1")
        if sum(len(batch["Keys"]) for batch in batches.values()) > 100:
            raise Invalid("Too many items requested for the BatchGetItem call")
        answer: Json = {"Responses": {}, "UnprocessedKeys": {}}
        size = 0
        for name, batch in batches.items():
            table, view = self.catalog.get(request.region, name), _View(batch)
            keys = {table.schema.read_key(raw): raw for raw in batch["Keys"]}
            if len(keys) < len(batch["Keys"]):
                raise Invalid("Provided list of item keys contains duplicates")
            items, left, units = [], [], 0.0
            for position, (key, raw) in enumerate(keys.items()):
                found = table.items.get(key)
                if partial and partial.table == table.name and position % 2:
                    self.throttling.publish(table.region, table.name, partial.causes, 1)
                    left.append(raw)
                elif found and size + found.size > _BATCH_BYTES:
                    left.append(raw)
                else:
                    units += view.units(found.size if found else 0)
                    if found:
                        size += found.size
                        items.append(view.show(found.item))
            # Reversed, so that a caller who counts on the order of the keys finds out.
            answer["Responses"][name] = items[::-1]
            if left:
                answer["UnprocessedKeys"][name] = batch | {"Keys": left}
            for member, report in _consumed(request.json, table.name, units).items():
                answer.setdefault(member, []).append(report)
        return answer

    def scan(self, request: Request) -> Json:
        body = request.json
        table, view = self.catalog.get(request.region, body.get("TableName")), _View(body)
        segment, segments = body.get("Segment", 0), body.get("TotalSegments", 1)
        if ("Segment" in body) != ("TotalSegments" in body) or segment >= segments:
            raise Invalid("Segment and TotalSegments must be given together, and Segment must be the smaller")
        keys = table.keys_in_order()
        start = (
            bisect_right(keys, table.schema.read_key(body["ExclusiveStartKey"])) if "ExclusiveStartKey" in body else 0
        )
        answer: Json = {}
        items = []
        scanned = size = 0
        for position in range(start, len(keys)):
            key = keys[position]
            if segments > 1 and zlib.crc32(repr(key[0]).encode()) % segments != segment:
                continue
            found = table.items[key]
            scanned += 1
            size += found.size
            if view.admits(found.item):
                items.append(view.show(found.item))
            if scanned == body.get("Limit") or size >= _PAGE_BYTES:
                answer["LastEvaluatedKey"] = table.schema.key_attributes(found.item)
                break
        if body.get("Select") != "COUNT":
            answer["Items"] = items
        return answer | {"Count": len(items), "ScannedCount": scanned} | _consumed(body, table.name, view.units(size))


def _consumed(body: Json, table: str, units: float) -> Json:
    detail = body.get("ReturnConsumedCapacity", "NONE")
    return {} if detail == "NONE" else {"ConsumedCapacity": Units(units).report(table, detail)}
