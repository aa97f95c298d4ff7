"""Each case's rows, and the options that are compared on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_EVENTS = 20
_OUTCOMES = """is_follow is_comment is_forward is_hate play_time_ms profile_stay_time
comment_stay_time is_profile_enter"""


@dataclass(frozen=True)
class Case:
    """`variants` are keywords of `normdnn_keras.run`, and `peer` the peer's settings.

    Without validation rows, ours holds out its own, and the peer the last ninth of `train`.
    """

    train: pd.DataFrame
    valid: pd.DataFrame | None
    test: pd.DataFrame
    variants: dict[str, dict[str, Any]]
    peer: dict[str, Any]
    joined_for_peer: list[pd.DataFrame] = field(default_factory=list)


def _movies(data: Path) -> pd.DataFrame:
    """The ratings of users and films with five good ones, each with the 20 films before it."""
    rows = pd.read_csv(data / "ml-1m/ratings.csv.gz")
    rows["label"], count = (rows.pop("rating") >= 4).astype(int), 0
    while count != (count := len(rows)):
        good = (rows.groupby(key)["label"].transform("sum") for key in ("user_id", "movie_id"))
        rows = rows[np.minimum(*good) >= 5]
    rows = rows.sort_values("timestamp", kind="stable", ignore_index=True)
    history = np.empty(len(rows), object)
    for own in rows.groupby("user_id").indices.values():
        seen = list(map(str, rows["movie_id"].to_numpy()[own]))
        history[own] = ["|".join(seen[max(0, n - _EVENTS) : n]) for n in range(len(own))]
    films = pd.read_csv(data / "ml-1m/movies.csv.gz")
    films["year"] = films.pop("title").str[-5:-1].astype(int)
    return rows.assign(history=history).merge(films, how="left")


def _with_history(train: pd.DataFrame, valid: pd.DataFrame | None, test: pd.DataFrame) -> Case:
    peers_size = {"model.hidden": [256, 128, 64], "model.embedding_dim": 16, "train.epochs": 1}
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "no history": {"drop": "history"},
        "din": {"model": "din"},
        "bst": {"model": "bst"},
        "one epoch at the peer's size": {"settings": peers_size},
    }
    peer = {"labels": ["label"], "history": {"history": "movie_id"}, "patience": 1}
    return Case(train, valid, test, variants, peer | {"time": "timestamp", "unit": "s"})


def movielens(data: Path) -> Case:
    """ReChorus's protocol."""
    rows = _movies(data)
    days = (rows["timestamp"] + 8 * 3600) // 86_400  # Its days are those of UTC+8.
    days -= days.min()
    split = np.digitize(days, [int(days.max() * share) for share in (0.8, 0.9)], right=True)
    train = rows[split == 0]
    known = rows["user_id"].isin(train["user_id"]) & rows["movie_id"].isin(train["movie_id"])
    return _with_history(train, rows[known & (split == 1)], rows[known & (split == 2)])


def movielens_tenth(data: Path) -> Case:
    rows = _movies(data)
    return _with_history(rows[: -len(rows) // 10], None, rows[-len(rows) // 10 :])


def membership(data: Path) -> Case:
    """10,000 generated rows, whose clicks depend only on whether the item is in the history."""
    random, rows = np.random.default_rng(0), []
    for _ in range(20_000):
        seen = random.choice(60, random.integers(3, 7), replace=False)
        item = random.choice(seen) if random.random() < 0.4 else random.integers(60)
        rows.append(
            (
                item,
                "|".join(map(str, seen)),
                int(random.random() < 0.1 + 0.7 * (item in seen)),
                item in seen,
            )
        )
    log = pd.DataFrame(rows, columns=["item_id", "hist_item_id", "click", "held"])
    variants = {
        "default": {"drop": "held"},
        "membership alone": {"drop": ["item_id", "hist_item_id"]},
    }
    peer = {
        "labels": ["click"],
        "history": {"hist_item_id": "item_id"},
        "drop": ["held"],
        "patience": 5,
    }
    return Case(log[:10_000], None, log[10_000:], variants, peer)


def _with_labels(labels: list[str], models: list[str], **options: Any) -> dict[str, dict[str, Any]]:
    alone = {f"{n} alone": {"label": n, "drop": [x for x in labels if x != n]} for n in labels}
    variants = alone | {name: {"label": labels, "model": name} for name in models}
    return {name: own | options for name, own in variants.items()}


def census(data: Path) -> Case:
    def read(name: str) -> pd.DataFrame:
        rows = pd.read_csv(data / f"census/{name}.csv.gz").drop(columns="education")
        rows["never_married"] = (rows.pop("marital_stat") == "Never married").astype(int)
        return rows.assign(income=rows["income"].str.contains("+", regex=False).astype(int))

    labels, held_out = ["income", "never_married"], read("test").sample(frac=1, random_state=0)
    # Next to no child has been married, which looks like a leak.
    known = {
        "data.allow_leak": ["fam_under_18"],
        "data.columns": [{"name": "stock_dividends", "role": "number"}],
    }
    variants = _with_labels(labels, ["normdnn", "mmoe", "ple"], settings=known)
    return Case(
        read("train"), held_out[::2], held_out[1::2], variants, {"labels": labels, "patience": 2}
    )


def _videos(data: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Path]]:
    """The log without its outcomes, cut before its last two days, and the side tables."""
    rows = pd.read_csv(data / "kuairand/log.csv.gz").drop(columns=_OUTCOMES.split())
    is_next = rows["date"].isin(sorted(rows["date"].unique())[-2:])
    tables = {n: data / f"kuairand/{n}.csv.gz" for n in ("users", "videos", "history_before")}
    return rows[~is_next], rows[is_next], tables


_VIDEO_PEER = {"time": "time_ms", "unit": "ms", "drop": ["date", "hourmin"], "patience": 1}


def kuairand_labels(data: Path) -> Case:
    (past, following, _), labels = _videos(data), ["is_click", "long_view", "is_like"]
    variants = _with_labels(labels, ["normdnn", "ple"])
    return Case(past, None, following, variants, _VIDEO_PEER | {"labels": labels})


def kuairand_parts(data: Path) -> Case:
    past, following, tables = _videos(data)
    past, following = (x.drop(columns=["long_view", "is_like"]) for x in (past, following))
    variants: dict[str, dict[str, Any]] = {"log": {}}
    for count, name in enumerate(tables, 1):
        variants[f"+ {name}"] = {"join": list(tables.values())[:count]}
    variants["+ --history"] = {"join": list(tables.values()), "history": "user_id:video_id"}
    joined = [pd.read_csv(path) for path in tables.values()]
    joined[2] = joined[2][["user_id", "watch_seq"]]
    peer = _VIDEO_PEER | {"labels": ["is_click"], "history": {"watch_seq": "video_id"}}
    return Case(past, None, following, variants, peer, joined)


def position(data: Path) -> Case:
    """An old ranker favoured half of the items. The test rows are all shown at the top."""
    random = np.random.default_rng(0)
    appeal, taste = random.normal(size=500), random.normal(size=(2, 500, 2))
    favoured = random.permutation(500) < 250
    user, item = random.integers(500, size=(2, 200_000))
    relevance = 1 / (1 + np.exp(-appeal[item] - np.sum(taste[0, user] * taste[1, item], 1) / 2))
    place = np.clip(np.where(favoured[item], 3, 8) + random.integers(-3, 4, len(item)), 1, 10)
    place[150_000:] = 1
    click = (random.random(len(item)) < relevance / place**0.7).astype(int)
    log = pd.DataFrame({"user_id": user, "item_id": item, "position": place, "click": click})
    variants = {"--position": {"position": "position"}, "dropped": {"drop": "position"}}
    peer = {"labels": ["click"], "drop": ["position"], "patience": 2}
    return Case(log[:150_000], None, log[150_000:], variants, peer)


CASES: dict[str, Callable[[Path], Case]] = {
    case.__name__.replace("_", "-"): case
    for case in (
        movielens,
        movielens_tenth,
        membership,
        census,
        kuairand_labels,
        kuairand_parts,
        position,
    )
}
