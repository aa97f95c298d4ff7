"""What a click log holds, and how its files are read."""

import codecs
import re
from collections import Counter
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from normdnn_keras.config.base import Settings, added
from normdnn_keras.config.parts import History, Join, Label, spell_positive

Role = Literal[
    "category", "number", "multi", "sequence", "vector", "timestamp", "age", "sparse", "drop"
]

MISSING_VALUES = (
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "Null",
    "null",
    "None",
    r"\N",
)

MAX_COLUMNS = 10_000
MAX_VECTOR = 4096


class Column(Settings):
    """One raw column.

    Attributes:
        role: `multi` holds several tokens and `sparse` holds libFM's `index:value` entries, each
            as one string. A `sequence` is a `multi` in time order, and a `vector` a list of
            floats. An `age` is a date, read as its distance from the event time.
            The label and the weight are listed as `drop`: they are not features.
        reason: Why inference chose the role.
        separator: What stands between the tokens of a `multi` or `sequence` cell.
        format: How a `timestamp` is spelled, if not as ISO 8601: `epoch`, or a pattern such as
            `%d/%m/%Y`. A time of day may follow a pattern that has no `%H`. For a `category`,
            `decimal` says that `1.50` is `1.5`.
        hash_buckets: Hash the tokens into this many rows instead of counting a vocabulary.
        table: Columns that name the same table share their vocabulary and embeddings.
        candidate: The category that a `sequence` holds earlier values of.
        length: The numbers in a `vector`, or the most events of a `sequence` that are read.
        source: The side table or history that fills it in. A request does not send it.
    """

    name: str
    role: Role
    reason: str = ""
    separator: str = Field("|", min_length=1)
    format: str | None = None
    hash_buckets: int = Field(0, ge=0, le=100_000_000)
    table: str | None = added(None)
    candidate: str | None = added(None)
    length: int | None = added(None, ge=1, le=MAX_VECTOR)
    source: str | None = added(None)

    @field_validator("format")
    @classmethod
    def _check_format(cls, value: str | None) -> str | None:
        if value in (None, "epoch", "%H:%M", "%H%M", "%H%M%S", "decimal"):
            return value
        parts = "".join(sorted(re.findall("%(.?)", value)))
        shape = parts.translate(str.maketrans("yBb", "Ymm"))
        if "".join(sorted(shape)) not in ("Ydm", "HYdm", "HMYdm", "HMSYdm"):
            raise ValueError(
                f"{value!r} is not 'epoch', a clock or a pattern with a year (%Y, %y), a month "
                "(%m, %b) and a day (%d), and optionally %H, %M and %S"
            )
        return value

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if self.hash_buckets and self.role not in ("category", "multi", "sparse", "drop"):
            raise ValueError(f"column {self.name!r} is a {self.role}, which cannot be hashed")
        if self.format == "decimal" and (
            self.hash_buckets or self.role not in ("category", "drop")
        ):
            raise ValueError(f"only an unhashed category is decimal, and {self.name!r} is none")
        is_plain = self.role in ("category", "multi", "sequence", "drop") and not self.hash_buckets
        if self.table and not is_plain:
            raise ValueError(f"only unhashed categories and lists share tables, not {self.name!r}")
        return self


class DataConfig(Settings):
    """A log's description. Inference fills in whatever is left open.

    Attributes:
        label: A list of names is the first label and the `other_labels`.
        labels: The labels' own scale. Binary labels are read as 0 and 1 however they are spelled,
            and so are counts. A `rate` is a share of clicks.
        positive: The label value that means a click.
        threshold: The least label that counts as a click.
        impressions: A column of impressions, of which the label counts the clicked ones.
        blank_is_negative: Whether a missing label means no click.
        implies: For a label, another that is positive wherever it is. By default it is inferred.
        scales: With several labels, the spread of each real one.
        position: Where the item was shown. Training uses it, and requests do not send it.
        context: Columns that a ranking request sends once for all its candidates.
        weight: A column of sample weights.
        group: A column whose values group the rows for group AUC.
        time: The event time. By default it is found among the timestamps.
        pairs: Pairs of category columns that also become a field together. By default they are
            chosen from the training rows of a small log.
        serial_ids: Columns of ids that count up with time, so that an id tells its age.
        matches: Pairs of category columns of the same ids, whose being equal becomes a field.
        allow_leak: Columns to keep although they all but give away the label.
        optional: Keys that a JSON Lines or TFRecord file may lack altogether.
        missing_values: What stands for a missing value, beside the empty cell.
        negative_rate: The share of its negatives that the log kept.
        held_out_negative_rate: The same for `--valid` and `--test` files. By default each is
            taken as 1 or as `negative_rate`, whichever fits its click rate better.
        max_bad_share: The share of malformed rows past which a run fails.
        delimiter: What separates the cells of a text file. Common ones are found without it.
        decimal: The decimal mark of a text file whose own numbers do not show it.
        header: If false, a text file that has no header has `columns` in their order.
        quoting: Whether a double quote at the start of a cell quotes it. With `backslash`, a
            quote within it is escaped as Spark does, and not doubled.
        encoding: The encoding of text files that do not show themselves to be Unicode.
        columns: With the label among them they are all that is used. Otherwise inference adds
            the rest.
    """

    preset: Literal["criteo", "avazu", "malware"] | None = None
    label: str | None = None
    labels: Literal["0/1", "-1/1", "count", "rate", "real"] | None = None
    positive: str | None = None
    threshold: float | None = added(None)
    impressions: str | None = added(None)
    blank_is_negative: bool = added(False)
    other_labels: tuple[Label, ...] = added((), max_length=31)
    implies: dict[str, str] | None = added(None)
    scales: dict[str, PositiveFloat] | None = added(None)
    position: str | None = added(None)
    joins: tuple[Join, ...] = added(())
    histories: tuple[History, ...] = added(())
    drop: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    pairs: tuple[tuple[str, str], ...] | None = Field(None, max_length=100)
    serial_ids: tuple[str, ...] | None = added(None)
    matches: tuple[tuple[str, str], ...] | None = added(None, max_length=100)
    allow_leak: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = MISSING_VALUES
    negative_rate: float = Field(1.0, gt=0, le=1)
    held_out_negative_rate: float | None = Field(None, gt=0, le=1)
    max_bad_share: float = Field(0.01, ge=0, le=1)
    delimiter: str | None = Field(None, pattern=r"^[\x01-\x09\x0e-\x21\x23-\x7f]$")
    decimal: Literal[".", ","] | None = None
    header: bool = True
    quoting: bool | Literal["backslash"] = True
    encoding: str = "utf-8"
    columns: tuple[Column, ...] = Field((), max_length=MAX_COLUMNS)

    _spell_positive = field_validator("positive", mode="before")(spell_positive)

    @model_validator(mode="before")
    @classmethod
    def _take_labels(cls, given: Any) -> Any:
        names = given.get("label") if isinstance(given, dict) else None
        if not isinstance(names, list | tuple):
            return given
        first, *others = names or [None]
        stated = {own.name: own for own in map(Label.model_validate, given.get("other_labels", ()))}
        further = [stated.pop(name, {"name": name}) for name in others]
        return given | {"label": first, "other_labels": [*further, *stated.values()]}

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError(f"{value!r} is not a text encoding") from None
        return codecs.lookup(value).name

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, count in Counter(column.name for column in self.columns).items():
            if count > 1:
                raise ValueError(f"column {name!r} is listed {count} times")
        if self.label is not None and self.label in (self.weight, self.group, self.time):
            raise ValueError(f"the label {self.label!r} cannot also be the weight, group or time")
        for name, count in Counter(self.label_names).items():
            if count > 1:
                raise ValueError(f"the label {name!r} is given {count} times")
        if "ctr" in self.label_names[1:]:
            raise ValueError(
                "'ctr' is the first label's output. Rename that label, or put it first"
            )
        scales = {"positive": ("0/1", "-1/1"), "threshold": ("0/1",), "impressions": ("rate",)}
        given = [name for name in scales if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        if given and self.labels not in (None, *scales[given[0]]):
            raise ValueError(f"{self.labels} labels have no {given[0]} value")
        return self

    @property
    def pairable(self) -> list[str]:
        """The columns that can be a pair's members."""
        return [
            c.name for c in self.features if c.role in ("category", "multi") and not c.hash_buckets
        ]

    @property
    def features(self) -> tuple[Column, ...]:
        """The columns that the model reads."""
        return tuple(column for column in self.columns if column.role != "drop")

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The features that the log and a request hold."""
        return tuple(column for column in self.features if column.source is None)

    @property
    def label_names(self) -> list[str]:
        return [self.label or "", *(one.name for one in self.other_labels)]

    @property
    def keys(self) -> dict[str, str]:
        """The column by which each side table and history is looked up."""
        joined = {one.name: one.key for one in self.joins}
        return joined | {one.name: one.user for one in self.histories}

    def key_of(self, column: Column) -> str | None:
        return self.keys.get(column.source) if column.source else None

    @property
    def shared(self) -> set[str]:
        """The context, and what is looked up by it."""
        looked_up = (c.name for c in self.features if self.key_of(c) in self.context)
        return {*self.context, *looked_up}

    def of_log(self) -> Self:
        """With only the columns that a log holds."""
        if not self.keys:
            return self
        return self.model_copy(update={"columns": tuple(c for c in self.columns if not c.source)})

    def for_label(self, label: Label) -> Self:
        """As if a further label were the first."""
        own = label.model_dump(exclude={"name"})
        return self.model_copy(update=own | {"label": label.name, "impressions": None})

    def published(self) -> Self:
        """Without the reasons, which may quote the log's cells."""
        columns = tuple(column.model_copy(update={"reason": ""}) for column in self.columns)
        return self.model_copy(update={"columns": columns})
