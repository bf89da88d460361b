"""CreateTable, UpdateTable and DescribeTable, with the settings that moto drops."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from dynamodb_bulk.testing.dynamodb.catalog import Catalog
from dynamodb_bulk.testing.dynamodb.schema import GLOBAL
from dynamodb_bulk.testing.dynamodb.table import Table
from dynamodb_bulk.testing.web.messages import Json, Request, ServiceError, validation_error
from dynamodb_bulk.testing.web.moto_app import ask_moto


class TableApi:
    def __init__(self, catalog: Catalog, is_loading: Callable[[Table], bool]) -> None:
        self._catalog = catalog
        self._is_loading = is_loading

    def answer(self, request: Request, action: str) -> Json | None:
        if action == "DescribeTable":
            return {"Table": self._catalog.get(request.region, request.json.get("TableName")).describe()}
        if action == "CreateTable":
            return {"TableDescription": self._create(request).describe()}
        if action == "UpdateTable":
            return {"TableDescription": self._update(request).describe()}
        return None

    def _create(self, request: Request) -> Table:
        body = request.json
        vector_indexes = body.get("VectorIndexes", [])
        if vector_indexes and body.get("BillingMode") != "PAY_PER_REQUEST":
            raise validation_error("Vector indexes are only supported on tables with PAY_PER_REQUEST billing mode")
        # moto refuses the definition of an attribute that only a vector index uses.
        keyed = [body, *body.get(GLOBAL, ()), *body.get("LocalSecondaryIndexes", ())]
        in_keys = {part["AttributeName"] for owner in keyed for part in owner.get("KeySchema", ())}
        in_vectors = {part["AttributeName"] for index in vector_indexes for part in index.get("SearchSchema", ())}
        definitions = body.get("AttributeDefinitions", [])
        known = [entry for entry in definitions if entry["AttributeName"] not in in_vectors - in_keys]
        _forward(request, body | {"AttributeDefinitions": known})

        self._catalog.follow(request.region)
        table = self._catalog.get(request.region, body["TableName"])
        table.definition.attr = definitions
        table.vector_indexes = vector_indexes
        _keep_settings(table, body, body.get(GLOBAL, []))
        return table

    def _update(self, request: Request) -> Table:
        body = request.json
        table = self._catalog.get(request.region, body.get("TableName"))
        index_updates = body.get("GlobalSecondaryIndexUpdates", [])
        vector_updates = body.get("VectorIndexUpdates", [])
        if self._is_loading(table) and any("Create" in update for update in index_updates + vector_updates):
            raise ServiceError(
                "ResourceInUseException", "Index creation is not allowed while table has ongoing bulk operation"
            )
        # moto would replace the definitions with those of the new index alone.
        given = (*table.definition.attr, *body.get("AttributeDefinitions", ()))
        definitions = {entry["AttributeName"]: entry for entry in given}
        _forward(request, body | {"AttributeDefinitions": list(definitions.values())})

        for update in body.get("ReplicaUpdates", ()):
            if "Create" in update:
                table.replicas.append(update["Create"]["RegionName"])
            elif "Delete" in update:
                table.replicas = [region for region in table.replicas if region != update["Delete"]["RegionName"]]
        for update in vector_updates:
            if "Create" in update:
                table.vector_indexes.append(update["Create"])
            elif "Delete" in update:
                name = update["Delete"]["IndexName"]
                table.vector_indexes = [index for index in table.vector_indexes if index["IndexName"] != name]
        _keep_settings(table, body, [index for update in index_updates for index in update.values()])
        return table


def _forward(request: Request, body: Json) -> None:
    known = {name: value for name, value in body.items() if not name.startswith("VectorIndex")}
    response = ask_moto(replace(request, body=msgspec.json.encode(known)))
    if response.status != 200:
        error = msgspec.json.decode(response.body)
        message = error.get("message") or error.get("Message", "")
        raise ServiceError(error["__type"].rpartition("#")[2], message, response.status)


def _keep_settings(table: Table, body: Json, indexes: list[Json]) -> None:
    for name, owner in [(None, body), *((index["IndexName"], index) for index in indexes)]:
        if "OnDemandThroughput" in owner:
            table.maximums[name] = table.maximums.get(name, {}) | owner["OnDemandThroughput"]
    if "TableClass" in body:
        table.settings["TableClassSummary"] = {"TableClass": body["TableClass"]}
    table.refresh()
