"""The batches of each epoch, as a function of the seed, so that training can resume anywhere."""

from collections.abc import Iterator
from itertools import chain, count, islice

import numpy as np

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.vocabulary import MISSING_ID, UNSEEN_ID
from normdnn_keras.storage.arrays import Arrays, rebatch
from normdnn_keras.threads import read_ahead
from normdnn_keras.training.defaults import fitted_to

_ENOUGH_ROWS = 10
"""A missing or unseen row with fewer training rows than this needs stand-ins."""


class Stream:
    """Full batches of shuffled rows. An epoch's last batch is filled up from a second shuffle."""

    def __init__(self, data: EncodedData, config: TrainConfig) -> None:
        self._data, self._config = data, config
        self.batch_size = fitted_to(config, data.summary).batch_size or 1
        self.steps = -(-data.rows("train") // self.batch_size)

    def epoch(self, number: int, first_step: int = 0) -> Iterator[Arrays]:
        seeds = (self._seed(number, again) for again in count())
        windows = read_ahead(chain.from_iterable(map(self._windows, seeds)))
        return islice(rebatch(windows, self.batch_size), first_step, self.steps)

    def _seed(self, *numbers: int) -> int:
        return int(np.random.SeedSequence([self._config.seed, *numbers]).generate_state(1)[0])

    def _windows(self, seed: int) -> Iterator[Arrays]:
        random = np.random.default_rng(seed)
        for window in self._data.shuffled(seed):
            self._add_stand_ins(window, random)
            if "weight" in window:
                # The weights' unit must not change the balance of the loss and the penalty.
                window["weight"] /= self._data.summary.splits["train"].mean_weight
            yield {
                n: window[n] for n in (*self._data.fields.widths, "label", "weight") if n in window
            }

    def _add_stand_ins(self, window: Arrays, random: np.random.Generator) -> None:
        """Shows a few cells as missing or unseen, in the fields where the log hardly does."""
        counts = self._data.summary.splits["train"]
        rows = len(window["label"])
        for field, missing, unseen in zip(
            self._data.fields, counts.missing, counts.unseen, strict=True
        ):
            lacking = {
                MISSING_ID: missing < _ENOUGH_ROWS and field.kind != "sparse",
                UNSEEN_ID: unseen < _ENOUGH_ROWS and field.kind != "numeric",
            }
            for id_ in filter(lacking.get, lacking):
                chosen = random.integers(
                    rows, size=random.binomial(rows, self._config.stand_in_rate)
                )
                slots = self._data.fields.slots[field.name]
                if id_ == MISSING_ID:
                    window["ids"][chosen, slots["ids"]] = -1
                window["ids"][chosen, slots["ids"].start] = id_
                if "values" in slots and field.kind != "sparse":
                    window["values"][chosen, slots["values"]] = 0
