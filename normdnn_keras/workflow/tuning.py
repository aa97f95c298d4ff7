"""A search around the given settings, within a time budget, on the validation rows."""

import json
import logging
import time
from typing import Any

import keras
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from normdnn_keras.config import Config, merge
from normdnn_keras.errors import NormDNNError
from normdnn_keras.models.options import embedding_width
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.files import copy, remove, write_text
from normdnn_keras.storage.paths import Location
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.defaults import fitted_to
from normdnn_keras.training.fitting import fit
from normdnn_keras.training.loop import OutOfTime, merit
from normdnn_keras.training.warm_start import WarmStart
from normdnn_keras.workflow.settings import resolve

logger = logging.getLogger(__name__)


def tune(
    data: EncodedData,
    config: Config,
    custom: Custom,
    folder: Location,
    checkpoints: Location,
    warm_start: WarmStart | None,
) -> dict[str, Any]:
    """Leaves the best trial's model in `folder`, and returns the settings that it had.

    The first trial has the given settings and always ends, so tuning never does worse on the
    validation rows. A trial that the budget cuts short is dropped. The search resumes from
    `checkpoints`.
    """
    first, space = _space(config, data, resizable=warm_start is None)
    log = checkpoints / "trials.json"
    trials = json.loads(log.read_bytes()) if log.exists() else []
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    while not trials or (left := 60 * config.train.tune - sum(t["seconds"] for t in trials)) > 0:
        start, number = time.monotonic(), len(trials)
        settings = _suggest(trials, space, config.train.seed) if trials else first
        chosen = resolve(merge(config.model_dump(), settings))
        own = checkpoints / str(number)
        try:
            _, history = fit(
                data,
                chosen.model,
                chosen.train,
                own / "model",
                custom=custom,
                checkpoints=own,
                warm_start=warm_start,
                deadline=start + left if trials else None,
            )
            value = merit(history.checks[history.best], config.train)
        except OutOfTime:
            break
        except NormDNNError:
            if not trials:
                raise
            value = min(trial["merit"] for trial in trials)
        finally:
            keras.backend.clear_session()
        trials.append({"settings": settings, "merit": value, "seconds": time.monotonic() - start})
        write_text(log, json.dumps(trials, indent=1))
        logger.info("Trial %d scored %.4f with %s", number + 1, abs(value), _show(settings))
        for other in set(range(len(trials))) - {_best(trials)}:
            remove(checkpoints / str(other))
    best = _best(trials)
    copy(checkpoints / str(best) / "model", folder)
    copy(log, folder / log.name)
    logger.info("Kept trial %d of %d", best + 1, len(trials))
    return trials[best]["settings"]


def _space(
    config: Config, data: EncodedData, resizable: bool
) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
    """The first trial's settings, and the range of each."""
    train, model = (
        fitted_to(config.train, data.summary),
        config.model.options if config.model.is_built_in else {},
    )
    first: dict[str, Any] = {
        "train.learning_rate": train.learning_rate,
        "train.batch_size": train.batch_size,
        "train.table_l2": train.table_l2,
        "model.embedding_dim": embedding_width(model.get("embedding_dim"), len(data.fields)),
        "model.dropout": model.get("dropout"),
    }
    rate, batch, l2, width, dropout = first.values()
    space: dict[str, BaseDistribution] = {
        "train.learning_rate": FloatDistribution(rate / 3, rate * 3, log=True),
        "train.batch_size": IntDistribution(-(-batch // 2), batch * 4, log=True),
    }
    if l2:
        space["train.table_l2"] = FloatDistribution(l2 / 4, l2 * 8, log=True)
    if resizable and "embedding_dim" in model:
        step = model["norm_groups"] if "group" in model.values() else 1
        space["model.embedding_dim"] = IntDistribution(width, width * 3, step=step)
    if model.get("hidden"):
        space["model.dropout"] = FloatDistribution(0, max(0.5, dropout))
    return {name: first[name] for name in space}, space


def _suggest(
    trials: list[dict[str, Any]], space: dict[str, BaseDistribution], seed: int
) -> dict[str, Any]:
    """The next settings, from the finished trials alone, so that a resumed search repeats them."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed + len(trials))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in trials:
        study.add_trial(
            optuna.trial.create_trial(
                params=trial["settings"], distributions=space, value=trial["merit"]
            )
        )
    return study.ask(space).params


def _best(trials: list[dict[str, Any]]) -> int:
    return max(range(len(trials)), key=lambda number: trials[number]["merit"])


def _show(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value:.4g}" for name, value in settings.items())
