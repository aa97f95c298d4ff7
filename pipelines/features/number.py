"""Numbers, as a quantile bucket and a scaled value."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.features.base import Cells, Converted, Encoded, Feature, Graph, stack
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor

_LARGEST = 1e37  # Differences of such numbers still fit a float32.


class Number(Feature):
    """Its cells are float32, and NaN is missing. What it fits is its `bucket_edges`."""

    dtype = "float32"
    example: Any = 1.0

    @property
    def token_fields(self) -> tuple[str, ...]:
        return ()

    def convert(self, array: pa.Array) -> Converted:
        numbers, unreadable = cells.to_numbers(array, self.column, self.data)
        with np.errstate(over="ignore"):
            return pa.array(numbers.astype(np.float32, copy=False)), unreadable

    def explain(self, value: str) -> str:
        return f"{value} is not a number. {cells.IF_MISSING}"

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, Any]:
        column = block[self.name]
        return None, column.dictionary.to_numpy()[column.indices.to_numpy()[sample]]

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        if earlier is not None:
            return earlier.fitted[self.name]
        return bucket_edges(np.concatenate(observed), config.buckets)

    def fields(self, sizes: Mapping[str, int], fitted: Any, statistics: int) -> list[Field]:
        return [Field(self.name, "numeric", len(fitted[0]))]

    def ambiguous_markers(self) -> list[float]:
        return cells.numeric_markers(self.data.missing_values)

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        """`[columns, B]`."""
        return features[0].blank_markers(stack([graph.inputs[f.name] for f in features], axis=0))

    @classmethod
    def encode_all(cls, features: Sequence[Self], graph: Graph) -> list[Encoded]:
        """One search finds every column's buckets."""
        fitted, scaling = [graph.fitted[one.name][:2] for one in features], graph.config.scaling
        numbers = cls.numbers(features, graph)
        edges = np.full((len(fitted), max(len(values) for values, _ in fitted)), np.inf, np.float32)
        for row, (values, _) in zip(edges, fitted, strict=True):
            row[: len(values) - 1] = values[:-1]
        low, high = np.array([[values[0], values[-1]] for values, _ in fitted], np.float32).T
        # A missing number goes below the first edge, into bucket 0.
        missing = tf.math.is_nan(numbers)
        clipped = tf.clip_by_value(numbers, low[:, None], high[:, None])
        buckets = tf.searchsorted(edges, tf.where(missing, -np.inf, clipped), side="right")
        buckets, clipped = tf.transpose(buckets), tf.transpose(tf.where(missing, 0.0, clipped))
        if scaling == "log":
            return [Encoded(ids=buckets, values=tf.sign(clipped) * tf.math.log1p(tf.abs(clipped)))]
        segments = [_segments(values, ranks, scaling) for values, ranks in fitted]
        offsets = np.cumsum([0] + [len(rows) for rows in segments[:-1]]).astype(np.int32)
        left, width, start, rise = tf.unstack(
            tf.gather(np.vstack(segments), buckets + offsets), axis=2
        )
        return [Encoded(ids=buckets, values=start + rise * ((clipped - left) / width))]


def bucket_edges(sample: np.ndarray, buckets: int) -> tuple[list[float], list[float]]:
    """Each bucket's smallest value, then the largest of all; and their ranks from 0 to 1.

    Equal values share a bucket, and a value that fills a bucket's share gets one to itself. Among
    many values, none counts for more than two shares.
    """
    values, counts = np.unique(
        sample[np.isfinite(sample)].clip(-_LARGEST, _LARGEST), return_counts=True
    )
    if not len(values):
        return [0.0, 0.0], [0.5, 0.5]
    # Where most rows are 0, the others must not be left with one bucket and a sliver of the scale.
    for _ in range(20 * (len(values) > buckets)):
        counts = np.minimum(counts, 2 * counts.sum() / buckets)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    starts = np.flatnonzero(np.diff((ranks * buckets).astype(int), prepend=-1))
    chosen = np.append(starts, len(values) - 1)
    return values[chosen].tolist(), ranks[chosen].tolist()


def _segments(values: list[float], ranks: list[float], scaling: str) -> np.ndarray:
    """For each bucket: its left edge and width, and the scale's start and rise across it.

    The first row is the bucket of missing values, whose scaled value is 0.
    """
    edges = np.array(values)
    if scaling == "minmax":
        scale = (edges - edges[0]) / (np.ptp(edges) or 1)
    else:
        scale = 2 * np.array(ranks) - 1
    rows = np.stack([edges[:-1], np.maximum(np.diff(edges), 1e-30), scale[:-1], np.diff(scale)], 1)
    return np.vstack([[0, 1, 0, 0], rows]).astype(np.float32)
