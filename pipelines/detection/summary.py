"""The roles in a few lines."""

from collections.abc import Iterator

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.detection.integers import GUESSES

_MOST_NAMES = 20
_TITLES = {
    "category": "Categories",
    "number": "Numbers",
    "multi": "Lists",
    "sequence": "Histories",
    "vector": "Vectors",
    "timestamp": "Times",
    "age": "Dates, as ages",
    "sparse": "Weighted lists",
}


def overview(config: DataConfig) -> Iterator[str]:
    """The label, a line for each role, and what is left out. Doubtful columns come first."""
    yield f"Label: {config.label}{_meaning(config)}"
    for one in config.other_labels:
        yield f"Label: {one.name}{_meaning(config.for_label(one))}"
    for label, implied in (config.implies or {}).items():
        yield f"{label} implies {implied}, and gets the lower score"
    for join in config.joins:
        yield f"Joining {join.name} by {join.key}"
    for role in dict.fromkeys(column.role for column in config.features):
        own = sorted((c for c in config.features if c.role == role), key=_is_guess, reverse=True)
        yield f"{_TITLES.get(role, role)}: {_some([c.name + '?' * _is_guess(c) for c in own])}"
    if any(map(_is_guess, config.features)):
        yield "A ? marks integers that may be codes or quantities. See normdnn init to change one."
    for column in config.columns:
        if column.role == "drop" and column.name not in (*config.label_names, config.position):
            yield f"Leaving out {column.name!r}: {column.reason}"


def _meaning(config: DataConfig) -> str:
    if config.impressions:
        return f", as clicks out of {config.impressions}"
    if config.threshold is not None:
        return f", a click from {config.threshold:g} up"
    meanings = {"count": ", a click from 1 up", "rate": ", a rate", "real": ", a number"}
    return meanings.get(str(config.labels), "")


def _is_guess(column: Column) -> bool:
    return column.reason.startswith(GUESSES) and not column.reason.endswith(
        (" 1 distinct in the sample", " 2 distinct in the sample")
    )


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
