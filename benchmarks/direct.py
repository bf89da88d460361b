"""The direct engine's items for each second of the client's CPU, beside the usual ways to write a batch.

The endpoint is the emulator in another process. Only the client's CPU counts, and its imports do not.
"""

import sys
import time
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.measure import emulator, print_row, run
from benchmarks.rivals.with_boto3 import from_arrow

WAYS = ("dynamodb-bulk, with staging", "DynamoDBHook.write_batch_data", "awswrangler put_df")


def direct(folder: Path, scale: float) -> None:
    rows = int(100_000 * scale)
    source, rates = data.standard(folder, rows), []
    print_row("Direct writes", "Items", "Items per CPU second", "Ours against it", header=True)
    for way in WAYS:
        with emulator() as server:
            rates.append(rows / float(run(sys.executable, "-m", __name__, way, source).output.split()[-1]))
            assert server.client("dynamodb").describe_table(TableName="Orders")["Table"]["ItemCount"] == rows
        print_row(way, f"{rows:,}", f"{rates[-1]:,.0f}", f"{rates[0] / rates[-1]:.1f}x")


def _cpu_seconds(way: str, source: str) -> float:
    """We start from the file. The others are handed rows that are ready for boto3."""
    import awswrangler
    import pandas as pd
    from airflow.providers.amazon.aws.hooks.dynamodb import DynamoDBHook

    import dynamodb_bulk.core.load.advance
    import dynamodb_bulk.core.staging.pipeline  # noqa: F401 (imported before the clock starts, as the others are)
    from dynamodb_bulk import cli

    items = (
        [{**row, "note": row["note"] or ""} for row in from_arrow(pq.ParquetFile(source).iter_batches())]
        if way != WAYS[0]
        else []
    )
    frame = pd.DataFrame([{**row, "sk": Decimal(row["sk"])} for row in items])
    began = time.process_time()
    if way == WAYS[0]:
        assert not cli.run(
            ["load", source, "--table=Orders", "--staging=s3://etl/s", "--if-item-exists=replace", "--engine=direct"]
        )
    elif way == WAYS[1]:
        DynamoDBHook(table_name="Orders").write_batch_data(items)
    else:
        awswrangler.dynamodb.put_df(frame, "Orders")
    return time.process_time() - began


if __name__ == "__main__":
    print(_cpu_seconds(*sys.argv[1:]))
