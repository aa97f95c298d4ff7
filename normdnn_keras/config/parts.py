"""What a log's description holds beside its columns: further labels, side tables and histories."""

from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from normdnn_keras.config.base import Settings

MAX_EVENTS = 1000


def spell_positive(value: object) -> object:
    """YAML reads `positive: 1` and `positive: yes` as a number and a boolean."""
    return str(value) if isinstance(value, int | float) else value


class Label(Settings):
    """A label beside the first. Its settings mean what they do for the first."""

    name: str
    labels: Literal["0/1", "-1/1", "count", "rate", "real"] | None = None
    positive: str | None = None
    threshold: float | None = None

    _spell_positive = field_validator("positive", mode="before")(spell_positive)


class Join(Settings):
    """A side table. Its columns are listed with its `name` as their `source`.

    Attributes:
        key: The column that it shares with the log.
        renamed: The table's own names for the columns whose names were taken.
    """

    name: str
    key: str
    renamed: dict[str, str] = Field(default_factory=dict)


class History(Settings):
    """Each `user`'s latest `item`s, as a sequence column that the export fills in.

    Attributes:
        name: That column's.
        length: The most events of one user.
        from_events: Whether they come from a file of events, and not from the log's clicks.
    """

    user: str
    item: str
    name: str = ""
    length: int = Field(100, ge=1, le=MAX_EVENTS)
    from_events: bool = False

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        user, colon, item = given.partition(":")
        if not (user and colon and item):
            raise ValueError(f"{given!r} is not USER:ITEM, the names of two columns")
        return {"user": user, "item": item}
