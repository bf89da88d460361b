"""What a table's keys and indexes demand of an item, and what writing it touches."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from dynamodb_bulk.testing.dynamodb.values import INVALID, Invalid, read_attributes, same
from dynamodb_bulk.testing.logs import Item, Key, Value
from dynamodb_bulk.testing.web.messages import Json

MAX_ITEM_BYTES = 409_600
GLOBAL, LOCAL = "GlobalSecondaryIndexes", "LocalSecondaryIndexes"


class Stored(NamedTuple):
    item: Item
    size: int


class KeyPart(NamedTuple):
    name: str
    type: str
    max_bytes: int


@dataclass(frozen=True)
class Index:
    name: str
    group: str
    """The member that lists it in a description: ``GLOBAL`` or ``LOCAL``."""
    key: tuple[KeyPart, ...]
    projected: frozenset[str] | None
    """None when every attribute is projected."""

    def entry(self, stored: Stored | None) -> Stored | None:
        if stored is None or not all(part.name in stored.item for part in self.key):
            return None
        if self.projected is None:
            return stored
        return Stored(*read_attributes({name: stored.item[name] for name in self.projected if name in stored.item}))

    def writes(self, old: Stored | None, new: Stored | None) -> list[int]:
        """The size of each write to this index when ``new`` replaces ``old``."""
        before, after = self.entry(old), self.entry(new)
        if before and after and all(before.item[part.name] == after.item[part.name] for part in self.key):
            return [] if same({"M": before.item}, {"M": after.item}) else [max(before.size, after.size)]
        return [entry.size for entry in (before, after) if entry]


@dataclass(frozen=True)
class VectorIndex:
    name: str
    attribute: str
    dimensions: int
    partition: tuple[KeyPart, ...]

    def vector(self, stored: Stored | None) -> Value | None:
        indexed = stored is not None and all(part.name in stored.item for part in self.partition)
        return stored.item.get(self.attribute) if stored and indexed else None


class Schema:
    def __init__(self, description: Json) -> None:
        self._types = {entry["AttributeName"]: entry["AttributeType"] for entry in description["AttributeDefinitions"]}
        self.key = self._key_parts(description["KeySchema"])
        self.indexes = [self._index(group, index) for group in (GLOBAL, LOCAL) for index in description.get(group, ())]
        self.vector_indexes = [self._vector_index(index) for index in description.get("VectorIndexes", ())]

    def check(self, stored: Stored) -> Key:
        """Refuse an item that this table cannot hold; otherwise return its key."""
        item, size = stored
        for name, kind, _ in self.key:
            if name not in item:
                raise Invalid(f"{INVALID}Missing the key {name} in the item", with_image=True)
            if kind not in item[name]:
                raise Invalid(f"{INVALID}Type mismatch for key {name} expected: {kind} actual: {_type(item[name])}")
        key = self._key_values(item)
        if size > MAX_ITEM_BYTES:
            raise Invalid("Item size has exceeded the maximum allowed size")
        for index in self.indexes:
            _check_index_key(index.name, index.key, item)
            shares_limit = index.group == LOCAL and size * 2 > MAX_ITEM_BYTES
            if shares_limit and (entry := index.entry(stored)) and size + entry.size > MAX_ITEM_BYTES:
                raise Invalid("Item size has exceeded the maximum allowed size")
        for vectors in self.vector_indexes:
            _check_index_key(vectors.name, vectors.partition, item)
            _check_vector(vectors, item.get(vectors.attribute))
        return key

    def read_key(self, raw: Any) -> Key:
        """The key in a request that names an item."""
        item, _ = read_attributes(raw)
        if len(item) != len(self.key) or not all(kind in item.get(name, ()) for name, kind, _ in self.key):
            raise Invalid("The provided key element does not match the schema")
        return self._key_values(item)

    def key_attributes(self, item: Item) -> Item:
        return {part.name: item[part.name] for part in self.key if part.name in item}

    def _key_values(self, item: Item) -> Key:
        values = []
        for name, kind, max_bytes in self.key:
            content = item[name][kind]
            if not content:
                raise Invalid(
                    "One or more parameter values are not valid. The AttributeValue for a key attribute "
                    f"cannot contain an empty {_noun(kind)} value. Key: {name}",
                    with_image=True,
                )
            if _exceeds(content, max_bytes):
                raise Invalid(f"{INVALID}Size of key {name} has exceeded the maximum size limit of {max_bytes} bytes")
            values.append(Decimal(content) if kind == "N" else content)
        return tuple(values)

    def _key_parts(self, key_schema: list[Json]) -> tuple[KeyPart, ...]:
        return tuple(
            KeyPart(
                part["AttributeName"], self._types[part["AttributeName"]], 2048 if part["KeyType"] == "HASH" else 1024
            )
            for part in key_schema
        )

    def _index(self, group: str, index: Json) -> Index:
        key, projection = self._key_parts(index["KeySchema"]), index["Projection"]
        projected = frozenset([part.name for part in self.key + key] + projection.get("NonKeyAttributes", []))
        return Index(index["IndexName"], group, key, None if projection.get("ProjectionType") == "ALL" else projected)

    def _vector_index(self, index: Json) -> VectorIndex:
        partition = tuple(
            KeyPart(element["AttributeName"], self._types.get(element["AttributeName"], "S"), 2048)
            for element in index.get("SearchSchema", ())
            if element["SearchSchemaElementType"] == "HASH"
        )
        return VectorIndex(
            index["IndexName"], index["VectorAttribute"]["AttributeName"], index["Dimensions"], partition
        )


def _check_index_key(index: str, key: tuple[KeyPart, ...], item: Item) -> None:
    for name, kind, max_bytes in key:
        value = item.get(name)
        if value is None:
            continue
        if kind not in value:
            problem = f"{INVALID}Type mismatch for Index Key {name} Expected: {kind} Actual: {_type(value)}"
        elif not value[kind]:
            problem = (
                "One or more parameter values are not valid. A value specified for a secondary index key is not "
                f"supported. The AttributeValue for a key attribute cannot contain an empty {_noun(kind)} value. "
                f"IndexKey: {name}"
            )
        elif _exceeds(value[kind], max_bytes):
            problem = f"{INVALID}Size limit exceeded for Index Key {name} Max Size: {max_bytes} bytes"
        else:
            continue
        raise Invalid(f"{problem} IndexName: {index}", with_image=True)


def _check_vector(index: VectorIndex, value: Value | None) -> None:
    if value is None:
        return
    elements = value.get("L", ())
    if len(elements) != index.dimensions or not all("N" in element for element in elements):
        raise Invalid(
            f"{INVALID}Vector attribute {index.attribute} must be a list of {index.dimensions} numbers. "
            f"IndexName: {index.name}",
            with_image=True,
        )


def _exceeds(content: str | bytes, max_bytes: int) -> bool:
    return len(content.encode() if isinstance(content, str) else content) > max_bytes


def _type(value: Value) -> str:
    return next(iter(value))


def _noun(kind: str) -> str:
    return "string" if kind == "S" else "binary"
