"""What a click log holds, and how its files are read."""

import codecs
import re
from collections import Counter
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from normdnn_keras.config.base import Settings, added

Role = Literal["category", "number", "multi", "timestamp", "age", "sparse", "drop"]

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


class Column(Settings):
    """One raw column.

    Attributes:
        role: `multi` holds several tokens and `sparse` holds libFM's `index:value` entries, each
            as one string. An `age` is a date, read as its distance from the event time.
            The label and the weight are listed as `drop`: they are not features.
        reason: Why inference chose the role.
        separator: What stands between the tokens of a `multi` cell.
        format: How a `timestamp` is spelled, if not as ISO 8601: `epoch`, or a pattern such as
            `%d/%m/%Y`. A time of day may follow a pattern that has no `%H`. For a `category`,
            `decimal` says that `1.50` is `1.5`.
        hash_buckets: Hash the tokens into this many rows instead of counting a vocabulary.
        table: Columns that name the same table share their vocabulary and embeddings.
    """

    name: str
    role: Role
    reason: str = ""
    separator: str = Field("|", min_length=1)
    format: str | None = None
    hash_buckets: int = Field(0, ge=0, le=100_000_000)
    table: str | None = added(None)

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
        if self.hash_buckets and self.role in ("number", "timestamp", "age"):
            raise ValueError(f"column {self.name!r} is a {self.role}, which cannot be hashed")
        if self.format == "decimal" and (
            self.hash_buckets or self.role not in ("category", "drop")
        ):
            raise ValueError(f"only an unhashed category is decimal, and {self.name!r} is none")
        if self.table and (self.hash_buckets or self.role not in ("category", "multi", "drop")):
            raise ValueError(f"only unhashed categories and lists share tables, not {self.name!r}")
        return self


class DataConfig(Settings):
    """A log's description. Inference fills in whatever is left open.

    Attributes:
        labels: The labels' own scale. Binary labels are read as 0 and 1 however they are spelled,
            and so are counts. A `rate` is a share of clicks.
        positive: The label value that means a click.
        threshold: The least label that counts as a click.
        impressions: A column of impressions, of which the label counts the clicked ones.
        blank_is_negative: Whether a missing label means no click.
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

    @field_validator("positive", mode="before")
    @classmethod
    def _spell_positive(cls, value: object) -> object:
        """YAML reads `positive: 1` and `positive: yes` as a number and a boolean."""
        return str(value) if isinstance(value, int | float) else value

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

    def published(self) -> Self:
        """Without the reasons, which may quote the log's cells."""
        columns = tuple(column.model_copy(update={"reason": ""}) for column in self.columns)
        return self.model_copy(update={"columns": columns})
