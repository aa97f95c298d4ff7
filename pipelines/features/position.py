"""Where an item was shown, as one of a few places: each of the first, and then ever wider ones."""

import numpy as np

PLACES = 64
_EXACT, _EACH_DOUBLING = 32, 4


def to_places(positions: np.ndarray) -> np.ndarray:
    """The last place is for a missing position."""
    wide = _EXACT + _EACH_DOUBLING * np.log2(np.maximum(positions, _EXACT) / _EXACT)
    places = np.minimum(np.where(positions < _EXACT, positions, wide), PLACES - 2)
    return np.nan_to_num(places, nan=PLACES - 1).astype(np.int32)


def place_name(place: int) -> str:
    if place < _EXACT:
        return str(place)
    first = np.ceil(_EXACT * 2 ** ((place - _EXACT) / _EACH_DOUBLING))
    return "missing" if place == PLACES - 1 else f"from {first:.0f}"
