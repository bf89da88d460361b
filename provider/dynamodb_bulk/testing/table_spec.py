"""Expands the shorthand of ``create_table`` into a CreateTable request."""

from collections.abc import Mapping
from typing import Any

from dynamodb_bulk.testing.web.messages import Json

Indexes = Mapping[str, str | Mapping[str, Any]]
"""Each index's key; or its CreateTable members, with the key under ``"key"``."""


def create_table_request(name: str, key: str, gsis: Indexes, lsis: Indexes, members: Json) -> Json:
    types = {entry["AttributeName"]: entry["AttributeType"] for entry in members.get("AttributeDefinitions", ())}
    throughput = members.get("ProvisionedThroughput")
    request: Json = {
        "TableName": name,
        "KeySchema": _key_schema(key, types),
        "BillingMode": "PROVISIONED" if throughput else "PAY_PER_REQUEST",
    }
    for group, indexes in (("GlobalSecondaryIndexes", gsis), ("LocalSecondaryIndexes", lsis)):
        for index_name, spec in indexes.items():
            index: Json = {"IndexName": index_name, "Projection": {"ProjectionType": "ALL"}}
            if throughput and indexes is gsis:
                index["ProvisionedThroughput"] = throughput
            index |= {"key": spec} if isinstance(spec, str) else spec
            index_key = index.pop("key")
            if indexes is lsis and "," not in index_key:
                index_key = f"{key.partition(',')[0]},{index_key}"
            request.setdefault(group, []).append(index | {"KeySchema": _key_schema(index_key, types)})
    definitions = [{"AttributeName": attribute, "AttributeType": kind} for attribute, kind in types.items()]
    return request | members | {"AttributeDefinitions": definitions}


def _key_schema(key: str, types: dict[str, str]) -> list[Json]:
    parts = [part.strip().rpartition(":") for part in key.split(",")]
    if len(parts) > 2 or not all(name and kind in ("S", "N", "B") for name, _, kind in parts):
        raise ValueError(f"{key!r} is not a key. Write one such as 'pk:S' or 'pk:S,sk:N', with the types S, N or B.")
    for name, _, kind in parts:
        if types.setdefault(name, kind) != kind:
            raise ValueError(f"{name!r} is given both as {types[name]} and as {kind}.")
    return [{"AttributeName": part[0], "KeyType": role} for part, role in zip(parts, ("HASH", "RANGE"), strict=False)]
