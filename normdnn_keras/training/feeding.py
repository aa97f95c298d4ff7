"""Batches in the form that the compiled steps take: of fixed shapes, with their distinct rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from normdnn_keras.storage.arrays import Arrays
from normdnn_keras.training import tracing


class Rows(NamedTuple):
    """What a batch reads of one table.

    Attributes:
        distinct: Each row's number once, padded with a number past the table's end.
        places: For each cell that reads it, where its row stands in `distinct`.
    """

    distinct: tf.Tensor
    places: tf.Tensor


class Feed(NamedTuple):
    """Several steps' inputs, stacked. Only the first `steps` hold a batch."""

    steps: int
    batches: dict[str, tf.Tensor]
    rows: list[Rows]


class Feeder:
    """Makes feeds, on one thread at a time.

    Each new shape compiles the steps again, so a shape only grows, and by more than it has to.

    Args:
        rows: Gives a batch's row numbers in each table.
        sizes: The tables' numbers of rows.
    """

    def __init__(self, rows: tracing.Rows, sizes: Sequence[int]) -> None:
        def of_steps(batches: Arrays) -> list[tf.Tensor]:
            return tf.map_fn(rows, batches, fn_output_signature=[tf.int32] * len(sizes))

        self._rows = tf.function(of_steps, autograph=False)
        self._sizes = sizes
        self._capacities = [0] * len(sizes)
        self._marks = np.zeros(max(sizes, default=0), np.int32)

    def __call__(self, batches: Sequence[Arrays], room: int) -> Feed:
        """A feed with `room` for at least these batches."""
        stacked = {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}
        padded = {name: _padded(x, room) for name, x in stacked.items()}
        rows: list[Rows] = []
        numbers = [x.numpy()[: len(batches)] for x in self._rows(padded)] if self._sizes else []
        for table, cells in enumerate(numbers):
            is_twin = table and self._sizes[table] == self._sizes[table - 1]
            if is_twin and np.array_equal(cells, numbers[table - 1]):
                rows.append(rows[-1])
            else:
                rows.append(self._distinct(table, cells, room))
        return Feed(len(batches), padded, rows)

    def _distinct(self, table: int, cells: np.ndarray, room: int) -> Rows:
        """Marks in an array of the table's length find the repeats faster than a hash table."""
        marks, found = self._marks, []
        places = np.empty((len(cells), cells[0].size), np.int32)
        positions = np.arange(places.shape[1], dtype=np.int32)
        for step, own in zip(cells, places, strict=True):
            rows = step.astype(np.intp)
            marks[rows] = positions
            found.append(rows.compress(marks.take(rows, mode="clip") == positions))
            marks[found[-1]] = positions[: len(found[-1])]
            marks.take(rows, out=own, mode="clip")
        if (most := max(map(len, found))) > self._capacities[table]:
            self._capacities[table] = min(most + 8 * round(most**0.5), len(positions))
        distinct = np.full((room, self._capacities[table]), self._sizes[table], np.int32)
        for own, rows in zip(distinct, found, strict=False):
            own[: len(rows)] = rows
        return Rows(tf.constant(distinct), _padded(places, room))


def _padded(steps: np.ndarray, room: int) -> tf.Tensor:
    if len(steps) < room:
        steps = np.concatenate(
            [steps, np.zeros((room - len(steps), *steps.shape[1:]), steps.dtype)]
        )
    return tf.constant(steps)
