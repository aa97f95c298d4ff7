"""The batches of each epoch, as a function of the seed, so that training can resume anywhere."""

from collections.abc import Iterator
from itertools import chain, count, islice

import numpy as np

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import encoded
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
        self.steps = -(-data.training_rows // self.batch_size)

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
        rows, fields = len(window["label"]), self._data.fields
        lacking = {
            id_: {
                f.name
                for f, n in zip(fields, own, strict=True)
                if n < _ENOUGH_ROWS and f.kind != other
            }
            for id_, own, other in (
                (MISSING_ID, counts.missing, "sparse"),
                (UNSEEN_ID, counts.unseen, "numeric"),
            )
        }
        features = encoded(self._data.summary.data)
        for one in features:
            names = one.token_fields or (one.name,)
            for id_ in (id_ for id_, own in lacking.items() if own.issuperset(names)):
                chosen = random.integers(
                    rows, size=random.binomial(rows, self._config.stand_in_rate)
                )
                # What is made from a column changes with it.
                for other in (
                    other for other in features if other is one or one.name in other.sources
                ):
                    for name in other.token_fields or (other.name,):
                        own = (
                            id_ if other is one else UNSEEN_ID if other.token_fields else MISSING_ID
                        )
                        self._show(window, chosen, name, own)

    def _show(self, window: Arrays, rows: np.ndarray, name: str, id_: int) -> None:
        slots = self._data.fields.slots[name]
        if id_ == MISSING_ID:
            window["ids"][rows, slots["ids"]] = -1
        window["ids"][rows, slots["ids"].start] = id_
        if "values" in slots and slots["ids"].stop - slots["ids"].start == 1:
            window["values"][rows, slots["values"]] = 0
