"""Tells ids from quantities in a column of numbers."""

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import Role
from normdnn_keras.pipelines.detection.sample import Values

FEW_VALUES = 12

ID_WORDS = """id ids identifier uid uuid key code hash sku zip zipcode postcode postal type category
cat class version ver userid itemid adid movieid productid cate
categorical cluster segment status kind genre tag onehot enum weekday"""
QUANTITY_WORDS = """count counts cnt num n total sum age price amount cost bid score rate ratio ctr
duration length seconds secs ms minutes hours days weight height width distance views clicks
impressions visits purchases income revenue spend quantity qty capacity bytes len
passengers people children followers fans likes comments pages years weeks months wage salary
balance dwell mass gains losses"""
THING_WORDS = """user item ad product campaign advertiser publisher creative site app device
customer seller shop store brand city country region geo slot placement movie author video account
article query url domain channel source browser os system systems platform carrier network model
language gender sex occupation province state district"""


GUESSES = ("integers, only", "integer ids: neighbours", "integers spread")
"""How the reasons start that rest on the values' spread alone."""


def are_whole(values: Values) -> bool:
    return bool((_finite(values)[0] % 1 == 0).all())


def are_long(values: Values) -> bool:
    """Whether most values are larger than anything that is counted."""
    return values.share(np.abs(values.numbers) >= 1e12) > 0.5


def id_or_number(values: Values, label: np.ndarray) -> tuple[Role, str]:
    """The role of a numeric column, and the reason."""
    is_id, is_quantity = values.is_named(ID_WORDS), values.is_named(QUANTITY_WORDS)
    distinct = f"{len(values.tokens):,} distinct in the sample"
    whole = are_whole(values)
    if values.declared is not None and pa.types.is_dictionary(values.declared):
        return "category", f"declared as a category, {distinct}"
    if whole and not is_quantity and values.declared in (pa.string(), pa.large_string()):
        return "category", f"digits declared as text, {distinct}"
    if whole and values.matching(r"^0\d+$"):
        return "category", "digits with leading zeros"
    if is_id and not is_quantity and (whole or len(values.tokens) <= 100):
        return "category", f"named like an id, {distinct}"
    if not whole:
        return "number", "has fractions"
    if is_quantity and not values.name.lower().endswith("id"):
        return "number", "integers, named like a quantity"
    if is_id or are_long(values) or _are_codes(values):
        return "category", f"integer ids, {distinct}"
    if len(values.tokens) <= FEW_VALUES:
        return "category", f"integers, only {distinct}"
    if values.words and values.words[-1] in THING_WORDS.split():
        return "category", f"named like an id, {distinct}"
    numbers, counts = _finite(values)
    if _is_ragged(numbers, counts) and not _tails_off(numbers, counts):
        return "category", f"integer ids: neighbours differ widely in frequency, {distinct}"
    if _label_jumps(values, label):
        return "category", f"integer ids: neighbours differ widely in their labels, {distinct}"
    return "number", "integers spread like a quantity"


def _are_codes(values: Values) -> bool:
    """Whether the values all have one length, of nine digits or more, and repeat."""
    numbers, counts = _finite(values)
    lengths = set(np.log10(np.maximum(numbers, 1)).astype(int) + 1)
    return len(lengths) == 1 and min(lengths) >= 9 and bool(counts.mean() >= 1.5)


def _finite(values: Values) -> tuple[np.ndarray, np.ndarray]:
    """The distinct finite numbers in order, and the rows of each."""
    finite = np.isfinite(values.numbers)
    numbers, places = np.unique(values.numbers[finite], return_inverse=True)
    return numbers, np.bincount(places, values.counts[finite], len(numbers))


def _tails_off(numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the values start near zero and grow steadily rarer, as counts do, gaps or not."""
    commonest = np.argsort(-counts, kind="stable")[:30]
    if len(commonest) < 2 or abs(numbers[commonest[0]]) > 3:
        return False
    ranks = np.argsort(np.argsort(commonest))
    return bool(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] > 0.7)


def _is_ragged(numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether common values have far rarer neighbours. A quantity's histogram is smooth."""
    steps = np.diff(numbers)
    if not len(steps):
        return False
    # A quantity may move in steps, such as 5 or 100.
    common = counts >= 5
    gaps = np.diff(numbers[common])
    step = np.gcd.reduce(np.minimum(gaps, 2**62).astype(np.int64)) if len(gaps) > 1 else 1
    adjacent = steps <= step
    below = np.concatenate([[0], counts[:-1] * adjacent])
    above = np.concatenate([counts[1:] * adjacent, [0]])
    rarer = np.minimum(below, above)
    stands_out = (counts > 2 * rarer) & (counts - rarer > 2.2 * np.sqrt(counts + rarer))
    # Each end of the range has one neighbour only.
    commonest = 1 + np.argsort(-counts[1:-1], kind="stable")[:20]
    commonest = commonest[counts[commonest] >= 8]
    if len(commonest) >= 5:
        return bool(stands_out[commonest].mean() > 0.3)
    # With few rows for each value, ids still repeat far more often than they touch.
    repeats, touches = (counts[1:-1] - 1).sum(), adjacent.sum()
    return bool(repeats >= 10 + 5 * touches)


def _label_jumps(values: Values, label: np.ndarray) -> bool:
    """Whether the mean label differs between neighbouring values by more than chance."""
    numbers = values.per_row(values.numbers)
    known = np.isfinite(numbers) & np.isfinite(label)
    if not known.any() or not (variance := label[known].var()):
        return False
    _, places, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
    means = (np.bincount(places, label[known]) / counts)[counts >= 5]
    counts = counts[counts >= 5]
    if len(counts) < FEW_VALUES:
        return False
    # Second differences leave out a steady trend.
    squares = np.diff(means, 2) ** 2 / (variance * np.convolve(1 / counts, [1, 4, 1], "valid"))
    # Clipped, so that a few real steps in a quantity's effect do not count for much.
    return bool(np.minimum(squares, 9).mean() > 1.5 + 7 / np.sqrt(len(squares)))
