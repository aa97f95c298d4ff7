"""What was learnt from the training rows, from which the transform graph is built."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.jobs.counting import count
from normdnn_keras.pipelines.jobs.parts import StagedLog
from normdnn_keras.pipelines.jobs.timeline import Timeline, replay, served
from normdnn_keras.pipelines.splits import FOLDS
from normdnn_keras.pipelines.vocabulary import Vocabulary, click_statistics, smoothing_shares
from normdnn_keras.storage.arrays import Arrays, read_arrays, select, write_arrays
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import on_all_cores


@dataclass(frozen=True)
class Analysis:
    """The training rows' statistics.

    Attributes:
        fitted: What each feature's `fit` returned.
        counted_rows: The rows behind the vocabulary's counts, with an earlier run's.
        click_rate: Their mean label.
        timeline: For a log with event times, what each row could have known.
        least: With it, the count that each field's tokens need to have statistics.
        shares: Without it, each field's share of the smoothing. A warm start keeps them.
    """

    data: DataConfig
    config: PreprocessConfig
    vocabulary: Vocabulary
    fitted: dict[str, Any]
    counted_rows: float
    click_rate: float
    timeline: Timeline | None = None
    least: Any = None
    shares: dict[str, float] = field(default_factory=dict)

    @property
    def value_type(self) -> type[np.floating]:
        """The type that the graph rounds `values` to, and that the shards hold them in."""
        exact = any(one.exact_values for one in features.encoded(self.data))
        return np.float16 if self.config.scaling == "rank" and not exact else np.float32

    def out_of_fold(self) -> list[np.ndarray]:
        """For each fold, the tokens' statistics from the other folds' rows."""
        tokens = self.vocabulary
        shares = _by_token(self.shares, features.token_fields(self.data), tokens)
        count, clicks = tokens.count.sum(axis=1), tokens.clicks.sum(axis=1)

        def without(fold: int) -> np.ndarray:
            others = count - tokens.count[:, fold], clicks - tokens.clicks[:, fold]
            found = click_statistics(*others, self.click_rate, self.config, shares)
            return found.astype(np.float16)

        return on_all_cores(without, range(FOLDS))

    def fields(self) -> dict[str, list[Field]]:
        """The fields of each feature."""
        names = features.token_fields(self.data)
        sizes = dict(zip(names, self.vocabulary.sizes().tolist(), strict=True))
        statistics = self.vocabulary.statistics.shape[1] * self.config.click_statistics
        return {
            one.name: one.fields(sizes, self.fitted[one.name], statistics)
            for one in features.encoded(self.data)
        }


def analyze(log: StagedLog, config: PreprocessConfig, earlier: EncodedData | None) -> Analysis:
    """Fits vocabularies and bucket edges, or adds the log to an earlier run's."""
    data, before = log.config, earlier.summary if earlier else None
    known = _renumbered(earlier, data, log.runner.scratch / "earlier.arrow") if earlier else None
    timeline = least = None
    if log.clock is None:
        found, observed, rows, rate = count(log, config, before, known)
    else:
        found, observed, timeline = replay(log, config, known)
        rows, rate = sum(size.rows for size in log.splits.values()), log.splits["train"].mean_label
        rows += before.counted_rows * config.history_weight if before else 0
    vocabulary = number(found, data, config)
    names, shares = features.token_fields(data), {}
    if timeline is not None:
        statistics, least = served(vars(vocabulary), names, timeline.clock, config)
    else:
        if config.click_statistics:
            shares = dict(
                zip(names, smoothing_shares(vocabulary, rate, config).tolist(), strict=True)
            )
        if before:
            shares |= dict.fromkeys(features.token_fields(before.data), 1) | before.smoothing_shares
        sums = vocabulary.count.sum(axis=1), vocabulary.clicks.sum(axis=1)
        statistics = click_statistics(*sums, rate, config, _by_token(shares, names, vocabulary))
    if not (before and config.freeze_statistics):
        vocabulary = replace(vocabulary, statistics=statistics)
    kept = {one.name for one in features.encoded(before.data)} if before else ()
    fitted = {
        one.name: one.fit(
            [part[one.name] for part in observed],
            config,
            before if one.name in kept else None,
        )
        for one in features.encoded(data)
    }
    return Analysis(data, config, vocabulary, fitted, rows, rate, timeline, least, shares)


def _by_token(shares: dict[str, float], names: list[str], tokens: Vocabulary) -> np.ndarray:
    return np.array([shares.get(name, 1) for name in names], np.float32)[tokens.field]


def number(found: Arrays, data: DataConfig, config: PreprocessConfig) -> Vocabulary:
    """Gives the counted tokens their ids."""
    names, tables = features.token_fields(data), defaultdict(list)
    for column in data.features:
        if column.table:
            tables[column.table].append(names.index(column.name))
    return Vocabulary.of(found, tokens.fixed_keys([b""], names)[0], config, tables.values())


def _renumbered(earlier: EncodedData, data: DataConfig, path: Location) -> Location:
    """The earlier run's tokens, less those of dropped columns, under this run's field numbers."""
    old, new = features.token_fields(earlier.summary.data), features.token_fields(data)
    if old == new:
        return earlier.vocabulary.absolute()
    known = read_arrays(earlier.vocabulary)
    known["field"] = np.array([new.index(n) if n in new else -1 for n in old], np.int16)[
        known["field"]
    ]
    write_arrays(path, select(known, known["field"] >= 0))
    return path
