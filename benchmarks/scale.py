"""Memory and time as inputs grow, and what `changed_only` costs and saves."""

import json
from pathlib import Path

from benchmarks import data
from benchmarks.measure import COMMAND, Measured, emulator, into_folder, print_row, run
from benchmarks.shapes import stage_command
from dynamodb_bulk.cli.connecting import Connection
from dynamodb_bulk.core.load.baseline import commit_baseline
from dynamodb_bulk.core.load.folder import Load


def growth(folder: Path, scale: float) -> None:
    print_row("To local disk", "Rows", "Seconds", "Peak MB", "Time against the tenth", header=True)
    for label, make, rows in (
        ("Standard", data.standard, 3_000_000),
        ("400 KB items", data.largest_items, 1000),
    ):
        found = []
        for count in (int(rows * scale), int(10 * rows * scale)):
            source = make(folder, count)
            found.append(into_folder(lambda out, source=source: stage_command(source, out)))
            ratio = f"{found[1].seconds / found[0].seconds:.1f}x" if found[1:] else ""
            print_row(label, f"{count:,}", f"{found[-1].seconds:.1f}", f"{found[-1].megabytes:.0f}", ratio)


def snapshots(folder: Path, scale: float) -> None:
    print_row("To S3", "Rows", "Rows staged", "Billed MB", "Seconds", "Peak MB", header=True)
    for rows in (int(3_000_000 * scale), int(30_000_000 * scale)):
        tonight = data.next_night(folder, rows)
        with emulator():
            _report("Without fingerprints", _stage(tonight))
        with emulator():
            first = _stage(data.standard(folder, rows), "--changed-only")
            _report("`changed_only`, first night", first)
            # The emulator cannot hold so many items. This is what the load does once its operation has completed.
            commit_baseline(Load.open(Connection(None).aws, json.loads(first.output)["load"]))
            _report("`changed_only`, 2% changed", _stage(tonight, "--changed-only"))


def _stage(source: Path, *flags: str) -> Measured:
    return run(
        COMMAND,
        "stage",
        source,
        "--table=Orders",
        "--staging=s3://etl/staging",
        "--if-item-exists=replace",
        "--json",
        *flags,
    )


def _report(label: str, found: Measured) -> None:
    receipt = json.loads(found.output)
    counts = (
        receipt["rows"]["read"],
        receipt["rows"]["outstanding"],
        round(receipt["estimate"]["billed_bytes"] / 2**20),
    )
    print_row(label, *(f"{each:,}" for each in counts), f"{found.seconds:.1f}", f"{found.megabytes:.0f}")
