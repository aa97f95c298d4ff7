"""A made-up click log with known effects, for the demo and for tests."""

import numpy as np
import pandas as pd

_START = np.datetime64("2026-01-05T00:00:00")
_TOPICS = np.array(["news", "sport", "travel", "food", "games", "music"])


def click_log(rows: int, seed: int = 0) -> pd.DataFrame:
    """A week of ad impressions. Every seed draws new rows from the same world.

    Clicks depend on the user, the ad, the bid, the hour, a topic, and the match of site and ad.
    """
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    user, ad, site = (_long_tail(random, size, rows) for size in (5000, 300, 40))
    device = random.choice(["phone", "desktop", "tablet", ""], rows, p=[0.6, 0.3, 0.08, 0.02])
    bid = random.lognormal(0, 0.7, rows).round(2)
    seconds = np.sort(random.integers(7 * 86_400, size=rows))
    tagged = world.random((300, len(_TOPICS))) < 0.35

    logit = -2 + world.normal(0, 0.6, 5000)[user] + world.normal(0, 0.6, 300)[ad]
    logit += 0.6 * np.log(bid) + 0.4 * np.sin(seconds * 2 * np.pi / 86_400)
    logit += 0.4 * (device == "phone") + 0.5 * tagged[ad, 1] + 1.0 * (site % 3 == ad % 3) - 0.5
    return pd.DataFrame(
        {
            "click": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
            "time": np.datetime_as_string(_START + seconds),
            "user_id": 700_000 + user,
            "device": device,
            "site": np.char.add("site-", site.astype(str)),
            "ad_id": 90_000 + ad,
            "topics": np.array(["|".join(_TOPICS[tags]) for tags in tagged])[ad],
            "bid": np.where(random.random(rows) < 0.03, np.nan, bid),
        }
    )


def _long_tail(random: np.random.Generator, size: int, rows: int) -> np.ndarray:
    weights = 1 / np.arange(3, size + 3)
    return random.choice(size, rows, p=weights / weights.sum())
