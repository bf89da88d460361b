"""One sink_ndjson, with zstd at level 1 as we use it. The query is what one would write by hand for the schema."""

import sys
from pathlib import Path

import polars as pl


def typed(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if isinstance(kind, pl.Struct):
        return pl.struct(
            M=pl.struct(**{each.name: typed(column.struct[each.name], each.dtype) for each in kind.fields})
        )
    if isinstance(kind, pl.List):
        return pl.struct(L=column.list.eval(typed(pl.element(), kind.inner)))
    if isinstance(kind, pl.Datetime):
        return pl.struct(S=column.dt.replace_time_zone(None).dt.to_string("iso:strict") + "Z")
    if kind == pl.Boolean:
        return pl.struct(BOOL=column)
    return pl.struct(S=column) if kind == pl.String else pl.struct(N=column.cast(pl.String))


source = Path(sys.argv[1])
rows = pl.scan_csv(source) if source.suffix == ".csv" else pl.scan_parquet(source)
# Missing values stay JSON nulls, which the service would refuse: leaving them out would only slow this script.
item = pl.struct(**{name: typed(pl.col(name), kind) for name, kind in rows.collect_schema().items()})
rows.select(Item=item).sink_ndjson(Path(sys.argv[2]) / "part.json.zst", compression="zstd", compression_level=1)
