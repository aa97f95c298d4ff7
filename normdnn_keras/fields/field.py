"""One field of a model."""

import operator
from dataclasses import dataclass
from typing import Literal, get_args

from normdnn_keras.errors import NormDNNError

Kind = Literal["categorical", "numeric", "multi", "sparse", "sequence", "vector"]


@dataclass(frozen=True)
class Field:
    """One field of a model.

    | Kind | Ids | Values | Vectors |
    |---|---|---|---|
    | `categorical` | 1 | `statistics` | its id's, plus `x e` for each value |
    | `numeric` | 1 if it has buckets | 1 | `x e + b`, with one `b` for each bucket |
    | `multi` | `length` | 0 | the mean of its ids' |
    | `sparse` | `length` | `length` | `length` of them, each times its value |
    | `sequence` | `length`, newest first | 0 | its ids', pooled by attention to its candidate's |
    | `vector` | 1 | `length` | its id's, plus `x e` for each value |

    Attributes:
        size: The number of distinct ids. 0 for a number without buckets.
        length: The slots of a list, or the numbers in a vector.
        statistics: How many numbers describe a `categorical` field's token, such as its click rate.
        table: Fields that name the same table share their ids and embeddings.
        candidate: For a `sequence`, the categorical field that its events are compared with.
    """

    name: str
    kind: Kind = "categorical"
    size: int = 0
    length: int = 1
    statistics: int = 0
    table: str | None = None
    candidate: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise NormDNNError(
                f"Field {self.name!r} has the kind {self.kind!r}. "
                f"Choose one of {', '.join(get_args(Kind))}."
            )
        limits = {"size": int(self.kind != "numeric"), "length": 1, "statistics": 0}
        for attribute, least in limits.items():
            value = getattr(self, attribute)
            if not hasattr(value, "__index__") or value < least:
                raise NormDNNError(
                    f"The {self.kind} field {self.name!r} has the {attribute} {value!r}. "
                    f"Give a whole number of at least {least}."
                )
            # NumPy's integers, as `ids.max() + 1` gives them, cannot be saved as JSON.
            object.__setattr__(self, attribute, operator.index(value))
        if self.length > 1 and self.kind in ("categorical", "numeric"):
            raise NormDNNError(
                f"The {self.kind} field {self.name!r} has one slot, not {self.length}. "
                "Use the kind multi or sparse for a list."
            )
        if self.statistics and self.kind != "categorical":
            raise NormDNNError(
                f"The {self.kind} field {self.name!r} has statistics. Only a categorical one can."
            )

    @property
    def is_list(self) -> bool:
        """Whether its rows are padded."""
        return self.kind in ("multi", "sparse", "sequence")

    @property
    def id_slots(self) -> int:
        return (1 if self.kind == "vector" else self.length) if self.size else 0

    @property
    def value_slots(self) -> int:
        return self.length if self.kind in ("numeric", "sparse", "vector") else self.statistics

    @property
    def vectors(self) -> int:
        return self.length if self.kind == "sparse" else 1
