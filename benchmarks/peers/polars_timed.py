"""Polars on a timed log: each token's id and its statistics before the row's day, and a history.

The statistics are ours: counts and smoothed click rates at three half-lives, and two ages. The
history is the user's last 100 clicked items before that day.
"""

import sys
from pathlib import Path

import polars as pl

_DAY, _HALF_LIVES, _EVENTS, _MIN_COUNT = 86_400, (float("inf"), 172_800, 10_800), 100, 10


def before_each_day(rows: pl.DataFrame, name: str, rate: float) -> pl.DataFrame:
    """Sums are kept as of the log's start, in float64, so that a running sum decays them."""
    grown = [(pl.col("time") / life * 0.6931471805599453).exp() for life in _HALF_LIVES]
    sums = {f"n{i}": x.sum() for i, x in enumerate(grown)}
    sums |= {f"c{i}": (x * pl.col("click")).sum() for i, x in enumerate(grown)}
    days = rows.lazy().group_by(name, "day").agg(**sums, first=pl.min("time"), last=pl.max("time"))
    known = days.sort(name, "day").with_columns(
        pl.col(list(sums)).cum_sum().shift().over(name).fill_null(0),
        pl.col("first").cum_min().shift().over(name),
        pl.col("last").shift().over(name),
    )
    now, columns = pl.col("day") * _DAY, {}
    for i, life in enumerate(_HALF_LIVES):
        count, clicks = (pl.col(f"{x}{i}") * (-now / life * 0.6931471805599453).exp() for x in "nc")
        columns[f"count{i}"] = count.log1p()
        columns[f"odds{i}"] = ((clicks + 10 * rate) / (count - clicks + 10 * (1 - rate))).log()
    columns |= {age: ((now - pl.col(age)) / 3600).log1p().fill_null(0) for age in ("first", "last")}
    named = {f"{name}_{own}": x.cast(pl.Float32) for own, x in columns.items()}
    ids = pl.when(pl.col("n0") >= _MIN_COUNT).then(pl.col(name) + 2).otherwise(1)
    return known.select(name, "day", **{f"{name}_id": ids}, **named).collect()


def histories(rows: pl.DataFrame) -> pl.DataFrame:
    clicks = rows.filter(pl.col("click") > 0).sort("time")
    each = (
        clicks.filter(pl.col("day") < day)
        .group_by("user_id")
        .agg(history=pl.col("item_id").tail(_EVENTS))
        .with_columns(day=day)
        for day in rows["day"].unique()
    )
    return pl.concat(each)


def main(log: str, folder: str) -> None:
    names = [n for n in pl.scan_csv(log).collect_schema() if n not in ("time", "click")]
    rows = pl.read_csv(log, schema_overrides={name: pl.Categorical(name) for name in names})
    seconds = pl.col("time") - pl.min("time") // 3600 * 3600
    rows = rows.with_columns(
        pl.col(names).to_physical(), time=seconds, day=(seconds // _DAY).cast(pl.Int32)
    )
    result = rows.lazy()
    for name in names:
        known = before_each_day(rows, name, rows["click"].mean())
        result = result.join(known.lazy(), on=[name, "day"], how="left")
    result = result.join(histories(rows).lazy(), on=["user_id", "day"], how="left")
    result.drop(names).sink_ipc(Path(folder, "rows.arrow"))


if __name__ == "__main__":
    main(*sys.argv[1:])
