"""Polars on a Criteo-shaped log: categoricals to pruned ids, and numbers to 32 quantile buckets."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.columns import CATEGORIES, NAMES, NUMBERS

_MIN_COUNT, _BUCKETS = 10, 32


def main(log: str, folder: str) -> None:
    types = {"label": pl.Int8} | dict.fromkeys(NUMBERS, pl.Float32)
    types |= {name: pl.Categorical(name) for name in CATEGORIES}
    rows = pl.read_csv(log, separator="\t", has_header=False, schema={n: types[n] for n in NAMES})
    columns = [pl.col("label")]
    for name in CATEGORIES:
        codes = rows[name].to_physical().fill_null(0).to_numpy()
        is_kept = np.bincount(codes) >= _MIN_COUNT
        ids = pl.Series(np.where(is_kept, is_kept.cumsum() + 1, 1).astype(np.int32))
        columns.append(pl.lit(ids).gather(pl.col(name).to_physical()).fill_null(0).alias(name))
    for name in NUMBERS:
        sample = rows[name].gather_every(max(1, len(rows) // 200_000)).drop_nulls().to_numpy()
        edges = pl.Series(
            np.unique(np.quantile(sample, np.arange(_BUCKETS) / _BUCKETS)), dtype=pl.Float32
        )
        columns.append(pl.lit(edges).search_sorted(pl.col(name), "right").alias(name))
    rows.select(columns).write_ipc(Path(folder, "rows.arrow"))


if __name__ == "__main__":
    main(*sys.argv[1:])
