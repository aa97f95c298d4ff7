"""The training loop: steps, weight averaging, validation and early stopping."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import keras
from pydantic import BaseModel

from normdnn_keras.config import TrainConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.arrow_files import Arrays, select
from normdnn_keras.pipelines.dataset import EncodedData, rebatch
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.pipelines.threads import read_ahead
from normdnn_keras.progress import progress_bar
from normdnn_keras.training.checkpoint import Checkpoint
from normdnn_keras.training.defaults import usual_patience
from normdnn_keras.training.evaluation import BATCH_ROWS, Scorer
from normdnn_keras.training.feeding import Feed
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.stream import Stream
from normdnn_keras.training.weights import Copy

logger = logging.getLogger(__name__)

_CHECK_ROWS = 500_000
"""Checks during training use a fixed sample of about this many validation rows."""


class OutOfTime(Exception):
    """Training passed its deadline."""


class History(BaseModel):
    """How training went.

    Attributes:
        checks: At each check, the step, the epoch, the training loss and the validation metrics.
        best: The index of the check whose weights are kept.
        timed_rows: The rows trained on after the step was compiled, in `timed_seconds`.
    """

    step: int = 0
    checks: list[dict[str, Any]] = []
    best: int = 0
    timed_rows: int = 0
    timed_seconds: float = 0.0

    @property
    def rows_per_second(self) -> float:
        """The speed of the steps, input included."""
        return self.timed_rows / self.timed_seconds if self.timed_rows else 0.0


class Training:
    """One model's epochs. `run` leaves it with the weights that validated best."""

    def __init__(
        self,
        model: keras.Model,
        learner: Learner,
        scorer: Scorer,
        data: EncodedData,
        config: TrainConfig,
        checkpoints: Path | None,
        deadline: float | None,
    ) -> None:
        self._deadline = deadline or math.inf
        self._learner, self._scorer, self._data, self._config = learner, scorer, data, config
        self._stream = Stream(data, config)
        weights = [weight.value for weight in model.weights]
        self._best = Copy(weights)
        self._average = Copy(weights) if config.average_epochs else None
        variables = (
            [v.value for v in model.variables] + learner.optimizer.variables + self._best.variables
        )
        variables += self._average.variables if self._average else []
        self._checkpoint = Checkpoint(checkpoints and checkpoints / "state.npz", variables)
        self._history = History(**self._checkpoint.restore() or {})
        self._compiled: set[bool] = set()
        # Averaging and a deferred penalty pass over whole tables, so larger ones wait longer.
        self._stride = max(8, model.count_params() // (125 * self._stream.batch_size))
        self._steps_per_call = min(self._stride, max(1, 16_384 // self._stream.batch_size))

    def run(self) -> History:
        history, steps = self._history, self._stream.steps
        if history.step:
            logger.info("Resuming from step %s", f"{history.step:,}")
        checks = min(self._config.checks_per_epoch, steps)
        stops = [steps * (number + 1) // checks for number in range(checks)]
        if not self._config.epochs:
            self._check(None)
        while not self._is_done():
            epoch, done = divmod(history.step, steps)
            batches = self._stream.epoch(epoch, done)
            with progress_bar(f"Epoch {epoch + 1}", steps, done, "step") as bar:
                for stop in stops:
                    if stop > done and not self._is_done():
                        loss = self._train(batches, stop - done, bar)
                        bar.set_postfix_str(self._check(loss))
                        self._checkpoint.save_if_due(history.model_dump())
                        done = stop
            logger.info("Epoch %.2f: %s", history.step / steps, _describe(history.checks[-1]))
        self._best.give()
        kept = history.checks[history.best]
        logger.info("Kept the weights of epoch %.2f: %s", kept["epoch"], _describe(kept))
        return history

    def _is_done(self) -> bool:
        history = self._history
        patience = self._config.patience or usual_patience(
            self._config, self._data.summary, len(history.checks)
        )
        stalled = len(history.checks) - 1 - history.best >= patience
        return stalled or history.step >= self._config.epochs * self._stream.steps

    def _train(self, batches: Iterator[Arrays], steps: int, bar: Any) -> float:
        """Takes some steps, and returns their mean loss."""
        strides = _cut(steps, self._stride)
        sizes = [size for count in strides for size in _cut(count, self._steps_per_call)]
        feeder, total = self._learner.feeder, 0.0
        feeds = (feeder(list(islice(batches, size)), self._steps_per_call) for size in sizes)
        with closing(read_ahead(feeds)) as ready:
            for count in strides:
                for size in _cut(count, self._steps_per_call):
                    with self._timed(size):
                        total += size * self._call(next(ready))
                    bar.update(size)
                with self._timed(0):
                    self._learner.optimizer.catch_up(count)
                    if self._average:
                        self._average.blend(self._share(count))
        return total / steps

    @contextmanager
    def _timed(self, steps: int) -> Iterator[None]:
        """Counts some steps, or a pass over the tables. The first of each compiles, and is not."""
        start = time.perf_counter()
        yield
        if bool(steps) in self._compiled:
            self._history.timed_rows += steps * self._stream.batch_size
            self._history.timed_seconds += time.perf_counter() - start
        self._compiled.add(bool(steps))

    def _call(self, feed: Feed) -> float:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        loss = self._learner.train(feed)
        self._history.step += feed.steps
        if not math.isfinite(loss):
            raise NormDNNError(
                f"Training diverged by step {self._history.step:,}: the loss is {loss}. "
                "Lower train.learning_rate, or set train.clip_norm."
            )
        return loss

    def _share(self, steps: int) -> float:
        """The weight of the latest steps in the average, which reaches back less far at first."""
        reach = min(self._config.average_epochs * self._stream.steps, self._history.step / 4)
        return 1 - math.exp(-steps / reach)

    def _check(self, train_loss: float | None) -> str:
        history = self._history
        with self._average.lent() if self._average else nullcontext():
            check: dict[str, Any] = {
                "step": history.step,
                "epoch": history.step / self._stream.steps,
            }
            check |= {"train_loss": train_loss} | self._scorer.measure(check_rows(self._data))
            history.checks.append(check)
            best = merit(history.checks[history.best], self._config)
            if len(history.checks) == 1 or merit(check, self._config) > best:
                history.best = len(history.checks) - 1
                self._best.take()
            else:
                rate = self._learner.optimizer.learning_rate
                rate.assign(rate * self._config.plateau_factor)
        return _describe(check)


def _cut(total: int, most: int) -> list[int]:
    return [min(most, total - start) for start in range(0, total, most)]


def merit(check: dict[str, Any], config: TrainConfig) -> float:
    """The monitored metric of a check, such that more is better."""
    if config.monitor == "auc" and check.get("auc") is not None:
        return check["auc"]
    return -check["logloss" if "logloss" in check else "rmse"]


def check_rows(data: EncodedData) -> Iterator[Arrays]:
    """The validation rows that training looks at."""
    share = _CHECK_ROWS / data.rows("valid")
    batches = data.batches("valid", BATCH_ROWS)
    if share < 1:
        sample = (select(batch, draw(batch["row"], "sample") < share) for batch in batches)
        return rebatch(sample, BATCH_ROWS)
    return batches


def _describe(check: dict[str, Any]) -> str:
    names = {"auc": "AUC", "logloss": "log loss", "rmse": "RMSE"}
    shown = (
        f"{text} {check[name]:.4f}" for name, text in names.items() if check.get(name) is not None
    )
    return "validation " + ", ".join(shown)
