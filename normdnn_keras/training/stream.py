"""The batches of each epoch, as a function of the seed, so that training can resume anywhere."""

from collections.abc import Iterator
from itertools import chain, count, islice

import numpy as np

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.arrays import Arrays, rebatch
from normdnn_keras.threads import read_ahead
from normdnn_keras.training.defaults import fitted_to
from normdnn_keras.training.stand_ins import StandIns


class Stream:
    """Full batches of shuffled rows. An epoch's last batch is filled up from a second shuffle."""

    def __init__(self, data: EncodedData, config: TrainConfig) -> None:
        self.data, self._config, self._stand_ins = data, config, StandIns(data)
        self.batch_size = config.batch_size or fitted_to(config, data.summary).batch_size or 1
        self.steps = -(-data.training_rows // self.batch_size)

    def epoch(
        self, number: int, first_step: int = 0, worker: int = 0, workers: int = 1
    ) -> Iterator[Arrays]:
        """The batches, or one worker's share of each, from its own rows."""
        seeds = (self._seed(number, again) for again in count())
        windows = chain.from_iterable(self._windows(seed, worker, workers) for seed in seeds)
        batches = rebatch(read_ahead(windows), self.batch_size // workers)
        return islice(batches, first_step, self.steps)

    def _seed(self, *numbers: int) -> int:
        return int(np.random.SeedSequence([self._config.seed, *numbers]).generate_state(1)[0])

    def _windows(self, seed: int, worker: int, workers: int) -> Iterator[Arrays]:
        random = np.random.default_rng(seed + worker)
        for window in self.data.shuffled(seed, worker, workers):
            self._stand_ins.add(window, self._config.stand_in_rate, random)
            if "weight" in window:
                # The weights' unit must not change the balance of the loss and the penalty.
                window["weight"] /= self.data.summary.splits["train"].mean_weight
            yield {name: x for name, x in window.items() if name != "row"}
