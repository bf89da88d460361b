"""One partition of a snapshot held against the feed's fingerprints."""

from dataclasses import dataclass

import polars as pl

from dynamodb_bulk.core.keys.history import FINGERPRINTS


@dataclass
class Comparison:
    unchanged: pl.Series  # slots
    deletes: pl.DataFrame  # keys
    fingerprints: pl.DataFrame  # true once the load is complete
    owned_before: int
    spared: int  # keys that left the source, and that another feed has loaded too


def compare(
    winners: pl.DataFrame,
    baseline: pl.DataFrame,
    touches: pl.DataFrame,
    *,
    trusted: bool,
    replaces: bool,
    deleting: bool,
    now: float,
) -> Comparison:
    col = pl.col
    known = baseline.lazy()
    if touches.height:
        known = known.join(
            touches.lazy().group_by("key").agg(pl.all().any()), on="key", how="full", coalesce=True
        ).select(
            "key",
            "stored_ttl",
            fingerprint=pl.when(~col("dirty").fill_null(False)).then("fingerprint"),
            owned=col("owned").fill_null(False) | col("owns").fill_null(False),
            shared=col("shared").fill_null(False) | col("shares").fill_null(False),
        )
    if not trusted:
        known = known.with_columns(fingerprint=pl.lit(None, pl.Binary))
    today = winners.lazy().select(
        "key",
        "slot",
        new=col("compared" if "compared" in winners.columns else "hash"),
        ttl=col("ttl") if "ttl" in winners.columns else pl.lit(None, pl.Int64),
        present=True,
    )
    # With half of its lifetime left, an item outlasts any schedule that would have kept it alive without fingerprints.
    lasts = col("ttl").eq_missing(col("stored_ttl")) | (col("stored_ttl") - now >= (col("ttl") - now).abs() / 2)
    valid, gone = col("slot").is_not_null(), col("present").is_null() & col("owned")
    rows = (
        today.join(known, on="key", how="full", coalesce=True)
        .with_columns(col("owned", "shared").fill_null(False))
        .with_columns(
            left_out=(valid & (col("new") == col("fingerprint")) & lasts).fill_null(False),
            delete=gone & ~col("shared") & deleting,
            spare=gone & col("shared") & deleting,
        )
        .collect()
    )
    sent = valid & ~col("left_out")
    fingerprints = rows.with_columns(
        fingerprint=pl.when(sent).then("new").otherwise("fingerprint"),
        stored_ttl=pl.when(sent).then("ttl").otherwise("stored_ttl"),
        owned=col("owned") | (valid & replaces),
    ).filter(~col("delete") & ~col("spare") & (col("owned") | col("fingerprint").is_not_null()))
    return Comparison(
        unchanged=rows["slot"].filter(rows["left_out"]),
        deletes=rows.select("key").filter(rows["delete"]).rechunk(),  # filtering can leave empty chunks
        fingerprints=fingerprints.select(*FINGERPRINTS.names(), "left_out"),
        owned_before=int(rows["owned"].sum()),
        spared=int(rows["spare"].sum()),
    )
