"""Replays a log day by day through the daily job's commands, and then tries faulty last days.

Prints whether each day was published, and the following period's AUC of the last warm start beside
that of a model of all the days.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import normdnn_keras


def days_of(log: pd.DataFrame, time: str) -> list[pd.DataFrame]:
    """Days from the log's first hour on. A short rest goes to the last of them."""
    times = pd.to_datetime(log[time], unit="ms" if log[time].dtype.kind in "if" else None)
    days = (times - times.min().floor("h")) / pd.Timedelta(days=1)
    return [day for _, day in log.groupby(np.minimum(days // 1, round(days.max()) - 1))]


def faulty(day: pd.DataFrame, label: str, item: str, joined: list[str]) -> Iterator[tuple]:
    random = np.random.default_rng(0)
    order = random.permutation(len(day))
    yield "a shuffled join", day.assign(**{name: day[name].to_numpy()[order] for name in joined})
    yield "lost clicks", day.assign(**{label: day[label] * (random.random(len(day)) < 0.6)})
    yield "inverted labels", day.assign(**{label: 1 - day[label]})
    yield "ids in a new spelling", day.assign(**{item: "id-" + day[item].astype(str)})
    yield "a blank column", day.assign(**{item: None})
    yield "a file delivered twice", pd.concat([day, day])


def job(day: pd.DataFrame, name: str, folder: Path, serving: Path, **first) -> str:
    """What the script in docs/daily.md does."""
    log, run = folder / f"{name}.csv", folder / name
    day.to_csv(log, index=False)
    alerts = []
    try:
        if versions := sorted(serving.glob("[0-9]*")):
            previous = (versions[-1] / "assets.extra/run.txt").read_text().strip()
            alerts = normdnn_keras.drift(previous, log)["alerts"]
            normdnn_keras.run(log, run, warm_start=previous)
        else:
            normdnn_keras.run(log, run, **first)
        normdnn_keras.promote(run, to=serving)
    except normdnn_keras.NormDNNError as error:
        return f"refused, with {len(alerts)} drift alerts: {error}"
    return f"published, with the drift alerts {alerts}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("past", type=Path)
    parser.add_argument("next", type=Path)
    for name in ("label", "time", "item", "joined"):
        parser.add_argument(f"--{name}", required=True, metavar="COL")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    days = days_of(pd.read_csv(given.past), given.time)
    first = {"label": given.label, "seed": given.seed}
    with tempfile.TemporaryDirectory() as name:
        folder, serving = Path(name), Path(name, "serving")
        for number, day in enumerate(days, 1):
            if number == len(days):
                shutil.copytree(serving, folder / "before")
            print(f"Day {number}:", job(day, f"day-{number}", folder, serving, **first), flush=True)
        normdnn_keras.run(given.past, folder / "all", **first)
        for text, export in (("Warm-started", serving), ("All history", folder / "all")):
            found = normdnn_keras.evaluate(export, given.next)
            print(f"{text}: AUC {found['auc']:.4f}, log loss {found['logloss']:.4f}", flush=True)
        faults = faulty(days[-1], given.label, given.item, given.joined.split(","))
        for number, (fault, day) in enumerate(faults if given.faults else ()):
            own = shutil.copytree(folder / "before", folder / f"serving-{number}")
            print(f"{fault}:", job(day, f"fault-{number}", folder, own), flush=True)


if __name__ == "__main__":
    main()
