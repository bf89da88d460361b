"""Which row of each key wins."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dynamodb_bulk.core.options import Options
from dynamodb_bulk.core.threads import cpu_threads, in_threads

Position = tuple[int, int]  # file, row
EXAMPLES = 1000
_SORTED_AT_ONCE = 100_000


@dataclass
class Conflicts:
    """Rows that differ from the row that would win their key, where `on_duplicate` does not choose."""

    count: int = 0
    examples: list[tuple[Position, Position]] = field(default_factory=list)

    def add(self, pairs: pl.DataFrame) -> None:
        self.count += pairs.height
        first = pairs.sort("file", "row").head(EXAMPLES).select("winner_file", "winner_row", "file", "row")
        found = [((row[0], row[1]), (row[2], row[3])) for row in first.iter_rows()]
        self.examples = sorted(self.examples + found, key=lambda pair: pair[1])[:EXAMPLES]


def repeated_hashes(parts: Iterable[pl.Series], total: int) -> tuple[pl.Series, int]:
    """The key hashes that come more than once, and the number of repeats. Most loads have none."""
    hashes, filled = np.empty(total, np.uint64), 0
    for each in parts:
        hashes[filled : filled + len(each)] = each.to_numpy()
        filled += len(each)
    threads = cpu_threads() if total > _SORTED_AT_ONCE else 1
    cuts = np.arange(1, threads) * total // threads
    hashes.partition(cuts)
    list(in_threads(np.ndarray.sort, np.split(hashes, cuts), threads))
    repeats = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]]).set_sorted()
    return repeats.unique(), len(repeats)


def settle(rows: pl.DataFrame, options: Options, conflicts: Conflicts) -> tuple[pl.DataFrame, pl.Series]:
    """One row for each key, and the slots of the valid rows that lost. An invalid row has no slot, and can win."""
    repeated = rows["key"].is_duplicated()
    if not repeated.any():
        return rows, pl.Series(dtype=pl.Int64)
    rivals = rows.filter(repeated).with_columns(rank=_version_rank() if options.versioned else pl.lit(0))
    backwards = options.on_duplicate == "last"
    rivals = rivals.sort("rank", "file", "row", descending=[True, backwards, backwards], nulls_last=True)
    wins = rivals["key"].is_first_distinct()
    winners, losers = rivals.filter(wins), rivals.filter(~wins)
    if options.on_duplicate == "fail":
        pairs = losers.join(winners.select("key", pl.exclude("key").name.prefix("winner_")), on="key")
        valid, winner_valid = pl.col("slot").is_not_null(), pl.col("winner_slot").is_not_null()
        differs = (pl.col("hash") != pl.col("winner_hash")) | (pl.col("condition") != pl.col("winner_condition"))
        tied = pl.col("rank").eq_missing(pl.col("winner_rank"))
        conflicts.add(pairs.filter(tied & ((valid != winner_valid) | (valid & differs))))
    return pl.concat([rows.filter(~repeated), winners.drop("rank")]), losers["slot"].drop_nulls()


def _version_rank() -> pl.Expr:
    """Orders canonical numbers exactly, which no numeric type holds, and timestamps too."""
    text = pl.col("version").cast(pl.String)
    negative, digits = text.str.starts_with("-"), text.str.strip_prefix("-")
    whole_digits = digits.str.split(".").list.first().str.len_bytes()
    magnitude = (whole_digits.cast(pl.String).str.zfill(3) + digits).rank("dense").cast(pl.Int64)
    return pl.when(negative).then(-magnitude).otherwise(magnitude)
