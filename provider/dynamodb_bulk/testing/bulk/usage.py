"""The bytes that an operation is billed for."""

from collections import Counter

from dynamodb_bulk.testing.dynamodb.schema import Schema, Stored
from dynamodb_bulk.testing.web.messages import Json

_FLOOR = 1024


class Usage:
    def __init__(self) -> None:
        self.total = 0
        """The table and its secondary indexes; vector indexes are metered apart."""
        self._table = 0
        self._indexes: Counter[tuple[str, str]] = Counter()
        self._vectors: Counter[str] = Counter()

    def add_write(self, schema: Schema, old: Stored | None, new: Stored) -> None:
        self._add_to_table(max(_FLOOR, new.size, old.size if old else 0))
        for index in schema.indexes:
            for size in index.writes(old, new):
                self._indexes[index.group, index.name] += max(_FLOOR, size)
                self.total += max(_FLOOR, size)
        for vectors in schema.vector_indexes:
            if vectors.vector(old) != vectors.vector(new):
                self._vectors[vectors.name] += max(_FLOOR, 4 * vectors.dimensions)

    def add_failed_condition(self) -> None:
        self._add_to_table(_FLOOR)

    def report(self, table: str) -> Json:
        report: Json = {"TableName": table, "BulkPutBytes": self.total, "Table": {"BulkPutBytes": self._table}}
        for (group, name), size in self._indexes.items():
            report.setdefault(group, {})[name] = {"BulkPutBytes": size}
        for name, size in self._vectors.items():
            report.setdefault("VectorIndexes", {})[name] = {"BulkPutVectorBytes": size}
        return report

    def _add_to_table(self, size: int) -> None:
        self._table += size
        self.total += size
