"""What pandas keeps in a Parquet file's metadata, and without which its columns would mislead."""

import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dynamodb_bulk.core.sources import arrays


class PandasLayout:
    def __init__(self, schema: pa.Schema) -> None:
        self._ranges: dict[str, tuple[int, int]] = {}  # an index of evenly spaced integers is not stored
        self._unnamed: list[str] = []
        with suppress(KeyError, TypeError, ValueError):
            for index in json.loads((schema.metadata or {})[b"pandas"])["index_columns"]:
                if isinstance(index, str):
                    self._unnamed += [index] if re.fullmatch(r"__index_level_\d+__", index) else []
                elif index["name"] is not None and str(index["name"]) not in schema.names:
                    self._ranges[str(index["name"])] = (index["start"], index["step"])
        self.names = [*(name for name in schema.names if name not in self._unnamed), *self._ranges]
        # Unless pandas has been imported, a period is read as the integer that it is stored as.
        self._foreign = [
            field.name
            for field in schema
            if (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.")
        ]

    def restored(self, data: pa.RecordBatch, rows_before: int) -> pa.RecordBatch:
        for name in self._foreign:
            marked = pa.opaque(data[name].type, "period or interval", "pandas").wrap_array(data[name])
            data = data.set_column(data.schema.get_field_index(name), name, marked)
        for name, (start, step) in self._ranges.items():
            data = data.append_column(
                name, arrays.from_positions(start + step * (rows_before + np.arange(data.num_rows)))
            )
        return data.drop_columns(self._unnamed) if self._unnamed else data
