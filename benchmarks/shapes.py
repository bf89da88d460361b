"""Staging each shape and format, side by side with the scripts in `rivals`."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import zstandard

from benchmarks import data
from benchmarks.measure import COMMAND, into_folder, print_row, run
from dynamodb_bulk.core.formats import objects
from dynamodb_bulk.core.threads import cpu_threads

RIVALS = Path(__file__).with_name("rivals")


@dataclass(frozen=True)
class Shape:
    label: str
    make: Callable[[Path, int], Path]
    rows: int
    flags: tuple[str, ...] = ()
    columnar: bool = True  # whether DuckDB and Polars have a script for it
    boto3_share: float = 0.05  # its rate is steady, and it would take minutes for each shape


SHAPES = {
    "standard": Shape("Parquet, 12 columns", data.standard, 3_000_000, boto3_share=1),
    "narrow": Shape("3 columns", data.narrow, 6_000_000),
    "wide": Shape("200 columns", data.wide, 300_000),
    "nested": Shape("deeply nested", data.nested, 1_000_000),
    "escapes": Shape("1 KB text, escapes", data.escapes, 1_000_000),
    "large": Shape("100 KB items", data.large_items, 10_000, boto3_share=1),
    "files": Shape("2,000 small files", data.small_files, 2_000_000),
    "group": Shape("one huge row group", data.one_row_group, 3_000_000),
    "duplicates": Shape("10% duplicates", data.duplicates, 3_000_000, ("--on-duplicate=last",)),
    "rejects": Shape("10% rejects", data.rejects, 3_000_000, ("--max-rejects=10%",)),
    "conditions": Shape(
        "with conditions", data.standard, 3_000_000, ("--if-item-exists=newer", "--version-attribute=updated_at")
    ),
    "csv": Shape(
        "CSV, 13 columns", data.csv, 3_000_000, tuple(f"--type={name}={kind}" for name, kind in data.CSV_TYPES.items())
    ),
    "jsonl": Shape("JSON Lines", data.json_lines, 600_000, columnar=False, boto3_share=0.25),
    "array": Shape("JSON array", data.json_array, 300_000, columnar=False, boto3_share=1),
    "dynamodb_json": Shape("DynamoDB JSON", data.dynamodb_json, 600_000, columnar=False, boto3_share=0.25),
    "ion": Shape("Ion", data.ion, 100_000, columnar=False, boto3_share=1),
}


def stage_command(source: Path, folder: object, *flags: str) -> list[object]:
    return [
        COMMAND,
        "stage",
        source,
        "--key=pk:S,sk:N",
        "--staging",
        folder,
        "--json",
        "--if-item-exists=replace",
        *flags,
    ]


def header() -> None:
    print_row("Input", "Rows", "Seconds", "Rows/s", "Peak MB", "x boto3", "x DuckDB", "x Polars", header=True)


def compare(shape: Shape, folder: Path, scale: float) -> dict[str, float]:
    """Rows a second for us and for each rival."""
    rows = int(shape.rows * scale)
    source, limit = shape.make(folder, rows), int(rows * shape.boto3_share)
    times = 3 if shape is SHAPES["standard"] else 1
    ours = into_folder(lambda out: stage_command(source, out, *shape.flags), max(2, times))
    assert json.loads(ours.output)["rows"]["read"] == rows
    rates = {"dynamodb-bulk": rows / ours.seconds}
    seconds = _rival("boto3", source, limit)
    if limit < rows:  # its start-up is paid once, and the rest grows with the rows
        start = _rival("boto3", source, 1)
        seconds = start + (seconds - start) * rows / limit
    rates["boto3"] = rows / seconds
    rates |= {name: rows / _rival(name, source, rows, times) for name in ("DuckDB", "Polars") if shape.columnar}
    ratios = [
        f"{rows / ours.seconds / rates[name]:.{1 + (name != 'boto3')}f}" if name in rates else ""
        for name in ("boto3", "DuckDB", "Polars")
    ]
    print_row(
        shape.label,
        f"{rows:,}",
        f"{ours.seconds:.1f}",
        f"{round(rows / ours.seconds, -2):,.0f}",
        f"{ours.megabytes:.0f}",
        *ratios,
    )
    if shape.columnar and rates["dynamodb-bulk"] < 10 * rates["boto3"]:
        floor = _compression_seconds(source, folder / "staged", shape)
        print_row(
            f"... zstd alone, on {cpu_threads()} cores",
            "",
            f"{floor:.1f}",
            "",
            "",
            f"{rows / floor / rates['boto3']:.1f}",
            "",
            "",
        )
    return rates


def _rival(name: str, source: Path, rows: int, times: int = 1) -> float:
    return into_folder(
        lambda out: [sys.executable, RIVALS / f"with_{name.lower()}.py", source, out, rows], times
    ).seconds


def _compression_seconds(source: Path, folder: Path, shape: Shape) -> float:
    """What compressing the staged text takes if nothing else costs anything, and all cores share it perfectly."""
    run(*stage_command(source, folder, *shape.flags))
    seconds = 0.0
    for path in folder.rglob("*.json.zst"):
        text = zstandard.ZstdDecompressor().decompressobj().decompress(path.read_bytes())
        began = time.process_time()
        list(objects.compressed([text]))
        seconds += time.process_time() - began
    return seconds / cpu_threads()
