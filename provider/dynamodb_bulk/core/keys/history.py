"""What earlier loads did to each key, as far as the ledger and their indexes tell."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from dynamodb_bulk.core.errors import RefusedError
from dynamodb_bulk.core.formats.arrow_files import read_batches
from dynamodb_bulk.core.formats.ledger import Baseline, Ledger, Writer
from dynamodb_bulk.core.formats.plan import Plan, read_plan
from dynamodb_bulk.core.keys.partitions import Partitions, frames
from dynamodb_bulk.core.options import Options
from dynamodb_bulk.core.s3 import S3Folder
from dynamodb_bulk.core.storage import MissingError
from dynamodb_bulk.core.table import Table

# A null fingerprint means that the table may hold anything for the key. `owned` keys were put there by this feed
# under "replace", and `shared` ones have been loaded by another feed too.
FINGERPRINTS = pl.Schema(
    {"key": pl.Binary, "fingerprint": pl.Binary, "stored_ttl": pl.Int64, "owned": pl.Boolean, "shared": pl.Boolean}
)
TOUCHES = pl.Schema({"key": pl.Binary, "dirty": pl.Boolean, "owns": pl.Boolean, "shares": pl.Boolean})
_KEYS = pl.Schema({"key": pl.Binary})
_ROW_BYTES = 80


@dataclass
class History:
    ledger: Ledger
    table_folder: S3Folder
    table: Table
    feed: str
    options: Options
    distrust: str | None = None  # why every row must be sent
    gaps: list[str] = field(default_factory=list)  # what could not be read of the keys' ownership

    @property
    def baseline(self) -> Baseline | None:
        found = self.ledger.baselines.get(self.feed)
        return found if found and found.table_id == self.table.id else None

    @property
    def since(self) -> list[Writer]:
        baseline = self.baseline
        return [
            each
            for each in self.ledger.loads
            if baseline is None or (each.sequence > baseline.as_of and each.id != baseline.load)
        ]

    def expected_bytes(self, row_bytes: int) -> int:
        """Of all that `gather` will add, given the size of one of this load's rows."""
        baselines = self.ledger.baselines.values() if self.options.delete_missing else filter(None, [self.baseline])
        rows = sum(file.rows for each in baselines for file in each.files)
        for load in (*self.since, *self._latest_of_other_feeds):
            with suppress(MissingError, RefusedError):
                plan = read_plan(self.table_folder.at(self.table_folder.uri + load.id))
                rows += sum(each.records for each in (*plan.objects, *plan.deletes))
        return row_bytes * rows

    def gather(self, partitions: Partitions, now: float) -> None:
        """Fill the partitions' "baseline" and "touches", and find out how far they can be relied on."""
        self.distrust = self._reason_for_full_load(now)
        if baseline := self.baseline:
            try:
                for frame in self._fingerprints(baseline):
                    partitions.add("baseline", frame)
            except (MissingError, RefusedError):
                self._gap("the feed's fingerprints are missing or damaged")
        for load in self.since:
            ours = load.feed == self.feed
            try:
                for frame, written in touched_keys(self.table_folder, load.id, self.table.id):
                    flags = {"dirty": True, "owns": ours and written and load.replaces, "shares": not ours}
                    partitions.add("touches", frame.with_columns(**flags))
            except (MissingError, RefusedError):
                self._gap(f"the index of {load.id} is missing or damaged")
        if self.options.delete_missing:
            for frame in self._keys_of_other_feeds():
                partitions.add("touches", frame.with_columns(dirty=False, owns=False, shares=True))

    @property
    def _latest_of_other_feeds(self) -> list[Writer]:
        latest = {each.feed: each for each in self.ledger.loads if each.feed != self.feed}
        return [each for each in latest.values() if self.options.delete_missing and each not in self.since]

    def _reason_for_full_load(self, now: float) -> str | None:
        baseline, every = self.baseline, self.options.full_every
        if baseline is None:
            recreated = self.feed in self.ledger.baselines
            return "the table has been created again" if recreated else "the feed has no fingerprints yet"
        if baseline.as_of < self.ledger.forgotten:
            self._gap("more loads have run since the feed's last one than the ledger remembers")
        elif baseline.ignored != list(self.options.ignore_changes):
            return "ignore_changes is not what it was"
        elif every and now - baseline.full_at >= every.total_seconds():
            return "full_every has passed"
        return self.distrust

    def _gap(self, what: str) -> None:
        self.distrust = self.distrust or what
        self.gaps.append(what)

    def _fingerprints(self, baseline: Baseline) -> Iterator[pl.DataFrame]:
        for file in baseline.files:
            yield from frames(read_batches(self.table_folder, file.name, rows=file.rows, etag=file.etag))

    def _keys_of_other_feeds(self) -> Iterator[pl.DataFrame]:
        """Their current keys, which this feed may have begun to load only after them."""
        for feed, baseline in self.ledger.baselines.items():
            if feed != self.feed and baseline.table_id == self.table.id:
                try:
                    yield from (frame.filter("owned") for frame in self._fingerprints(baseline))
                except (MissingError, RefusedError):
                    self.gaps.append(f'the fingerprints of the feed "{feed}" are missing or damaged')
        for load in self._latest_of_other_feeds:
            with suppress(MissingError, RefusedError):  # expired by a lifecycle rule, after an earlier run has seen it
                yield from (
                    frame for frame, written in touched_keys(self.table_folder, load.id, self.table.id) if written
                )


def touched_keys(table_folder: S3Folder, load: str, table_id: str) -> Iterator[tuple[pl.DataFrame, bool]]:
    """The keys that a load may have written (True) or deleted (False)."""
    folder = table_folder.at(table_folder.uri + load)
    plan = read_plan(folder)
    if plan.table.id != table_id:
        return
    for staged_objects, written in ((plan.objects, True), (plan.deletes, False)):
        batches = (
            batch.select(["key"])
            for staged in staged_objects
            for batch in read_batches(folder, staged.index, rows=staged.records)
        )
        yield from ((frame.drop_nulls(), written) for frame in frames(batches))


def disturbs(other: str, folder: S3Folder, plan: Plan, spill: Path) -> bool:
    """Whether another load has touched a key that this one leaves out as unchanged, or deletes."""
    assert plan.changes
    partitions = Partitions(spill, 2 * _ROW_BYTES * plan.read, {"ours": _KEYS, "theirs": _KEYS})
    try:
        for name, rows in plan.changes.fingerprints.items():
            for frame in frames(read_batches(folder, name, rows=rows)):
                partitions.add("ours", frame.filter("left_out"))
        for frame, written in touched_keys(folder.parent, plan.id, plan.table.id):
            if not written:
                partitions.add("ours", frame)
        for frame, _ in touched_keys(folder.parent, other, plan.table.id):
            partitions.add("theirs", frame)
    except (MissingError, RefusedError):
        return True
    return any(part["ours"].join(part["theirs"], on="key", how="semi").height for part in partitions)
