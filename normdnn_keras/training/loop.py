"""`fit`, and the callback that adds an EMA of the weights, validation and resumable early stopping.

Keras's own callbacks act once an epoch, which is too seldom on a large log, and forget their
state when a run is resumed.
"""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

import keras
import tensorflow as tf
from pydantic import BaseModel

from normdnn_keras.config import TrainConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.labels import Tallies, of_task
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.evaluation.tally import Metrics
from normdnn_keras.fields import Task
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.progress import progress_bar
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import read_ahead
from normdnn_keras.training.defaults import is_stalled
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.stream import Stream

logger = logging.getLogger(__name__)

_MOST_LAST_EPOCHS = 3
_REST = 30
"""After a checkpoint, training goes on for at least this many times as long before the next."""


class OutOfTime(Exception):
    """Training passed its deadline."""


class History(BaseModel):
    """How training went.

    Attributes:
        checks: At each check, the step, the epoch, the training loss and the validation metrics.
        best: The index of the check whose weights are kept.
        timed_rows: The rows trained on after the step was compiled, in `timed_seconds`.
        custom: The user's own loss and metrics on each held-out split, for the kept weights.
        position: What each position adds to the first label's logit.
    """

    step: int = 0
    checks: list[dict[str, Any]] = []
    best: int = 0
    timed_rows: int = 0
    timed_seconds: float = 0.0
    custom: dict[str, dict[str, float]] = {}
    position: dict[str, float] = {}

    @property
    def rows_per_second(self) -> float:
        """The speed of the steps, input included."""
        return self.timed_rows / self.timed_seconds if self.timed_rows else 0.0


class Training(keras.callbacks.Callback):
    """One model's epochs. `run` leaves it with the weights that validated best."""

    def __init__(
        self,
        learner: Learner,
        scorer: Scorer,
        data: EncodedData,
        config: TrainConfig,
        checkpoints: Location | None,
        deadline: float | None,
    ) -> None:
        super().__init__()
        self.set_model(model := learner.model)
        self._deadline = deadline or math.inf
        self._learner, self._scorer, self._data, self._config = learner, scorer, data, config
        self._stream = stream = Stream(data, config)
        self._state, self._history, self._save_due = learner.new_state(), History(), 0.0
        self._checkpoint = checkpoints and checkpoints / self._state.file
        if self._checkpoint and self._checkpoint.exists():
            self._history = History(**self._state.restore(self._checkpoint))
            logger.info("Resuming from step %s", f"{self._history.step:,}")
        self._checks = min(config.checks_per_epoch, stream.steps)
        # The EMA and deferred L2 pass over whole tables, so larger ones wait longer.
        self._stride = max(8, learner.weight_count // (125 * stream.batch_size))
        between = stream.steps // self._checks
        most = min(self._stride, max(1, 16_384 * learner.workers // stream.batch_size))
        model.steps_per_execution = math.ceil(between / math.ceil(between / most))
        self._checked = self._passed = self._history.step
        self._loss, self._logs, self._is_compiled = 0.0, dict[str, Any](), False
        self._epoch = ExitStack()

    def run(self, callbacks: Sequence[keras.callbacks.Callback] = ()) -> History:
        history, steps = self._history, self._stream.steps
        if not self._config.epochs:
            self._check()
        if self._is_stalled() or history.step >= self._config.epochs * steps:
            self.on_train_end()
            return history
        # Keras would compile each step apart. This function runs an execution's steps as one loop.
        self.model.train_function = self._execute
        with self._epoch:
            self.model.fit(
                tf.data.Dataset.range(0, steps, self.model.steps_per_execution).repeat(),
                epochs=self._config.epochs,
                initial_epoch=history.step // steps,
                steps_per_epoch=steps,
                callbacks=[self, *callbacks],
                shuffle=False,
                verbose=0,
            )
        return history

    def last_pass(self, data: EncodedData) -> None:
        """Trains the kept weights on other rows for as many epochs, and keeps their EMA."""
        kept = self._history.checks[self._history.best]
        epochs = min(_MOST_LAST_EPOCHS, max(1, math.ceil(kept["epoch"])))
        self._stream, self._history = Stream(data, self._config), History()
        steps, self._passed, self._deadline = self._stream.steps, 0, math.inf
        with progress_bar("Last pass", epochs * steps, 0, "step") as self._bar:
            for epoch in range(epochs):
                self._first = epoch * steps
                first_steps = iter(range(0, steps, self.model.steps_per_execution))
                with self._fed(epoch, 0) as self._feeds:
                    while self._history.step < self._first + steps:
                        self._execute(first_steps)
        self._pass_over_tables()
        self._state.use_average()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch.close()
        steps, self._first = self._stream.steps, epoch * self._stream.steps
        done = self._history.step - self._first
        self._bar = self._epoch.enter_context(
            progress_bar(f"Epoch {epoch + 1}", steps, done, "step")
        )
        self._feeds = self._epoch.enter_context(self._fed(epoch, done))

    def _fed(self, epoch: int, done: int) -> closing[Any]:
        room = self.model.steps_per_execution
        return closing(read_ahead(self._learner.feeds(self._stream, epoch, done, room)))

    def _execute(self, first_steps: Any) -> dict[str, Any]:
        """Takes the steps of Keras's next execution, unless they came before the checkpoint."""
        history, start = self._history, time.perf_counter()
        if self._first + int(next(first_steps)) + self.model.steps_per_execution <= history.step:
            return {}
        if time.monotonic() > self._deadline:
            raise OutOfTime
        feed = next(self._feeds)
        loss, logs = self._learner.train(feed)
        history.step += feed.steps
        if not math.isfinite(loss):
            raise NormDNNError(
                f"Training diverged by step {history.step:,}: the loss is {loss}. "
                "Lower train.learning_rate, or set train.clip_norm."
            )
        self._loss += loss * feed.steps
        self._bar.update(feed.steps)
        is_first = history.step == feed.steps
        if is_first or history.step + self.model.steps_per_execution - self._passed > self._stride:
            self._pass_over_tables()
        if self._is_compiled:
            history.timed_rows += feed.steps * self._stream.batch_size
            history.timed_seconds += time.perf_counter() - start
        self._is_compiled = True
        return logs

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        done, checked = (
            s * self._checks // self._stream.steps for s in (self._history.step, self._checked)
        )
        if done > checked:
            self._check()
            self._bar.set_postfix_str(_describe(self._history.checks[-1]))
            if self._checkpoint and (start := time.monotonic()) >= self._save_due:
                self._state.save(self._checkpoint, self._history.model_dump())
                self._save_due = start + (1 + _REST) * (time.monotonic() - start)
            self.model.stop_training |= self._is_stalled()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Later callbacks get the last check's metrics, and the weights behind them."""
        self._epoch.close()
        if self._checked < self._history.step:
            self._check()
        logs.update(self._logs)
        check = self._history.checks[-1]
        logger.info("Epoch %.2f: %s", check["epoch"], _describe(check))
        self._state.swap()
        self._epoch.callback(self._state.swap)

    def on_train_end(self, logs: Any = None) -> None:
        self._epoch.close()
        self._state.use_best()
        kept = self._history.checks[self._history.best]
        logger.info("Kept the weights of epoch %.2f: %s", kept["epoch"], _describe(kept))

    def _is_stalled(self) -> bool:
        merits = [merit(check, self._config) for check in self._history.checks]
        return is_stalled(self._config, self._data.summary, merits)

    def _pass_over_tables(self) -> None:
        step = self._history.step
        if steps := step - self._passed:
            # The EMA reaches back less far at first.
            reach = min(self._config.average_epochs * self._stream.steps, step / 4)
            self._state.pass_over_tables(steps, 1 - math.exp(-steps / reach) if reach else 1.0)
        self._passed = step

    def _check(self) -> None:
        history, steps = self._history, self._history.step - self._checked
        self._pass_over_tables()
        with ExitStack() as stack:
            self._state.swap()
            stack.callback(self._state.swap)
            scored = list(self._scorer.outcomes(self._data.held_out_sample("valid")))
            tasks = self._data.schema(self._config.loss).tasks
            ours = Tallies(tasks, scored).summary()
            theirs = self._learner.objective.measure(scored)
            check: dict[str, Any] = {"step": history.step}
            check["epoch"] = history.step / self._stream.steps
            check |= {"train_loss": self._loss / steps if steps else None} | theirs | ours
            check |= _together(check, tasks) if ours.pop("labels", None) else {}
            history.checks.append(check)
            best = merit(history.checks[history.best], self._config)
            if len(history.checks) == 1 or merit(check, self._config) > best:
                history.best = len(history.checks) - 1
                self._state.keep_best()
            elif self._config.plateau_factor < 1:
                self._state.lower_rate(self._config.plateau_factor)
        shown = {"loss": _loss(check)} | ours | theirs
        self._logs = {f"val_{name}": value for name, value in shown.items() if value is not None}
        self._checked, self._loss = history.step, 0.0


def merit(check: dict[str, Any], config: TrainConfig) -> float:
    """The monitored metric of a check, such that more is better."""
    is_auc = config.monitor == "auc" and check.get("auc") is not None
    return check.get("mean_auc", check["auc"]) if is_auc else -_loss(check)


def _together(check: Metrics, tasks: Sequence[Task]) -> dict[str, float]:
    """All labels' losses as training adds them up, and their mean AUC."""
    found = [(task, own) for task in tasks if (own := of_task(check, task))]
    losses = (
        own["rows"]
        * (own.get("loss") or own.get("logloss") or (own.get("rmse", 0) / task.scale) ** 2 / 2)
        for task, own in found
    )
    areas = [own["auc"] for _, own in found if own.get("auc") is not None]
    return {"total_loss": sum(losses) / check["rows"], "mean_auc": sum(areas) / max(1, len(areas))}


def _loss(check: dict[str, Any]) -> float:
    return next(check[name] for name in ("total_loss", "loss", "logloss", "rmse") if name in check)


def _describe(check: dict[str, Any]) -> str:
    names = {"auc": "AUC", "logloss": "log loss", "rmse": "RMSE", "total_loss": "all labels' loss"}
    shown = (
        f"{text} {check[name]:.4f}" for name, text in names.items() if check.get(name) is not None
    )
    return "validation " + ", ".join(shown)
