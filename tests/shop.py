"""A made-up shop: a log with several labels and a position, and tables of its users and items."""

import numpy as np
import pandas as pd

START = np.datetime64("2026-01-05T00:00:00")
USERS, ITEMS = 300, 200


def users():
    random = np.random.default_rng(1)
    country = random.choice(["de", "fr", "jp"], USERS)
    age = random.integers(18, 70, USERS)
    return pd.DataFrame({"user_id": 5000 + np.arange(USERS), "country": country, "age": age})


def items():
    random = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "item_id": [f"i{n}" for n in range(ITEMS)],
            "brand": random.choice(["acme", "bolt", "core", "dyn"], ITEMS),
            "price": random.lognormal(3, 0.5, ITEMS).round(2),
            "text": ["|".join(map(str, x)) for x in random.normal(size=(ITEMS, 6)).round(3)],
        }
    )


def log(rows, days=(0, 7), seed=0):
    """`purchase` is blank without a click, and `minutes` is a real number that is often unknown."""
    random = np.random.default_rng([3, seed])
    user, item = random.integers(USERS, size=rows), random.integers(ITEMS, size=rows)
    seconds = np.sort(random.integers(days[0] * 86_400, days[1] * 86_400, rows))
    position, own = random.integers(1, 9, rows), items().iloc[item]
    logit = 1.5 * (own["brand"] == "acme") + own["text"].str.partition("|")[0].astype(float)
    logit = logit.to_numpy() + (users()["country"][user] == "jp").to_numpy() - 0.3 * position
    click = random.random(rows) < 1 / (1 + np.exp(-logit))
    bought = random.random(rows) < np.where(own["price"] < 20, 0.6, 0.1)
    minutes = 100 + 5 * own["price"].to_numpy() + random.normal(0, 20, rows)
    return pd.DataFrame(
        {
            "time": np.datetime_as_string(START + seconds),
            "user_id": 5000 + user,
            "item_id": own["item_id"].to_numpy(),
            "position": position,
            "click": click.astype(int),
            "purchase": np.where(click, bought, np.nan),
            "minutes": np.where(random.random(rows) < 0.5, minutes.round(1), np.nan),
        }
    )
