"""A log read as an export's training data was, a block at a time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.reading import row_error
from normdnn_keras.progress import progress_bar
from normdnn_keras.storage.arrays import Arrays, select
from normdnn_keras.threads import read_ahead

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """Some rows of one source.

    Attributes:
        source: Its index among the log's.
        rows: `row`, which numbers the log's well-formed rows, `weight`, and where the log has them
            `label`, `group` and `time`.
    """

    source: int
    cells: pa.RecordBatch
    rows: Arrays

    def take(self, positions: np.ndarray) -> "Batch":
        return Batch(self.source, self.cells.take(positions), select(self.rows, positions))


class Log:
    """Iterates over a log's batches. Malformed rows are skipped, up to `data.max_bad_share`.

    Args:
        negative_rate: The share of its negatives that this log kept.
        columns: More columns to read, as text.
        optional: The same, for those that the log may lack.
        needs_label: If false, a log without the label is read too.

    Attributes:
        config: The schema, less what the log lacks.
        rejected: The malformed rows so far.
    """

    def __init__(
        self,
        data: Any,
        schema: DataConfig,
        negative_rate: float | None,
        *,
        columns: Sequence[str] = (),
        optional: Sequence[str] = (),
        needs_label: bool = True,
    ) -> None:
        self.sources = readers.resolve(data)
        self.rejected = 0
        self._pieces = [readers.plan(source, schema, labelled=False) for source in self.sources]
        self._schema = schema
        if needs_label:
            self._require("label column", schema.label)
        for name in columns:
            self._require("column", name)
        update: dict[str, Any] = {
            use: None
            for use in ("label", "weight", "group", "time")
            if self._lacks(getattr(schema, use))
        }
        is_labelled = "label" not in update
        others = tuple(x for x in schema.other_labels if is_labelled and not self._lacks(x.name))
        update |= {"other_labels": others, "position": None}
        if "weight" in update:
            logger.warning("The log has no weights in %r, so each row counts once", schema.weight)
        listed = {column.name: column for column in schema.columns}
        for name in [*columns, *(name for name in optional if not self._lacks(name))]:
            if name not in listed or listed[name].role == "drop" or listed[name].source:
                format_ = listed[name].format if name in listed else None
                listed[name] = Column(name=name, role="category", format=format_)
        self.config = schema.model_copy(update=update | {"columns": tuple(listed.values())})
        self._negative_rate = checked_rate(negative_rate, self.config)

    def __iter__(self) -> Iterator[Batch]:
        with progress_bar("Scoring", None, 0, "row") as bar:
            for batch in read_ahead(self._batches()):
                yield batch
                bar.update(batch.cells.num_rows)

    def _batches(self) -> Iterator[Batch]:
        done = 0
        for number, pieces in enumerate(self._pieces):
            start, bad, first = done, 0, None
            for piece in pieces:
                lines = 0
                for block in readers.read(piece, self.config):
                    if block.rejected and first is None:
                        first = row_error(piece, lines, block.rejected[0])
                    bad, lines = bad + len(block.rejected), lines + block.lines
                    if block.features.num_rows:
                        yield Batch(number, block.features, self._rows(block, done))
                        done += block.features.num_rows
            self._account(bad, done - start + bad, first)
        if not done:
            raise NormDNNError(
                f"{', '.join(source.name for source in self.sources)} holds no rows."
            )

    def _rows(self, block: readers.Block, first: int) -> Arrays:
        count = block.features.num_rows
        weight = np.ones(count) if block.weight is None else block.weight
        if block.label is not None and self._negative_rate < 1:
            weight = np.where(block.label > 0, weight, weight / self._negative_rate)
        rows = {"row": first + np.arange(count), "weight": weight}
        if block.group is not None:
            rows["group"] = tokens.row_keys(block.group, "group")
        outcomes = {"label": block.label, "time": block.time}
        return (
            rows
            | {name: array for name, array in outcomes.items() if array is not None}
            | block.more
        )

    def _account(self, bad: int, total: int, first: Exception | None) -> None:
        most = self.config.max_bad_share
        if bad > max(most * total, most > 0):
            raise NormDNNError(
                f"{bad:,} of {total:,} rows are malformed, which is past the model's "
                f"data.max_bad_share ({most:.2%}). The first is {first}"
            )
        if bad:
            logger.warning("Skipped %s malformed rows. The first is %s", f"{bad:,}", first)
        self.rejected += bad

    def _lacks(self, name: str | None) -> readers.Piece | None:
        """A piece of the first source that lacks a column."""
        taken = [column.name for column in self._schema.columns]
        for pieces in filter(None, self._pieces):
            if name is not None and not names.bind([name], pieces[0].names, taken):
                return pieces[0]
        return None

    def _require(self, what: str, name: str | None) -> None:
        if piece := self._lacks(name):
            raise names.absent(piece.source.name, what, str(name), piece.names)


def checked_rate(given: float | None, config: DataConfig) -> float:
    """Guessing wrongly would make a calibrated model look miscalibrated, or the reverse."""
    if given is None:
        if config.negative_rate < 1:
            raise NormDNNError(
                f"The model's training log kept {config.negative_rate:g} of its negatives. Say "
                f"what this log kept: --negative-rate {config.negative_rate:g} if it was sampled "
                "in the same way, or --negative-rate 1 if it is complete."
            )
        return 1.0
    if not 0 < given <= 1:
        raise NormDNNError(f"--negative-rate is a share above 0 and up to 1, not {given}.")
    if given < 1 and (config.label is None or config.labels in ("real", "rate")):
        raise NormDNNError("--negative-rate needs a log with a label of clicks.")
    return given
