"""Each stage's work within an open run folder, done only if its result is missing or outdated.

TensorFlow and Beam are imported where they are first needed, after the quick checks.
"""

import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from normdnn_keras import gpus
from normdnn_keras.config import Config, Stated, merge, to_yaml
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.detection import overview
from normdnn_keras.pipelines.readers import Source, resolve
from normdnn_keras.pipelines.readers.sources import Table
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.pipelines.splits import SPLITS, Split
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.serving.registry.refreshed import with_refreshed
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.storage.files import remove, write_text
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import RunFolder, export_key, fingerprint, model_digest
from normdnn_keras.threads import overlapped
from normdnn_keras.workflow import settings
from normdnn_keras.workflow.warm_start import check_inheritable, earlier_run

if TYPE_CHECKING:
    from normdnn_keras.training import Custom
    from normdnn_keras.training.cluster.spec import Cluster

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """A log's sources, and the settings with its description completed."""

    sources: dict[Split, list[Source]]
    config: Config
    side: SideData

    @classmethod
    def of(cls, data: Any, valid: Any, test: Any, stated: Stated, side: SideData) -> "Inputs":
        given: dict[Split, Any] = {"train": data, "valid": valid, "test": test}
        sources = {split: resolve(source) for split, source in given.items() if source is not None}
        _refuse_overlap(sources)
        stated = settings.describe(sources["train"], stated, side)
        for line in overview(Config.checked(stated).data):
            logger.info("%s", line)
        with ThreadPoolExecutor(1) as pool:
            # A table is hashed while TensorFlow is imported, which takes one core.
            pool.submit(_fingerprints, [x for x in sources["train"] if isinstance(x, Table)])
            config = settings.resolve(stated)
        check_inheritable(config)
        return cls(sources, config, side)

    @cached_property
    def entry(self) -> dict[str, Any]:
        """What `run.json` records of the data stage."""
        inputs = {
            split: [
                {
                    "name": source.name,
                    "path": getattr(source, "path", None),
                    "fingerprint": key,
                }
                for source, key in zip(sources, _fingerprints(sources), strict=True)
            ]
            for split, sources in self.sources.items()
        }
        contents: dict[str, Any] = {
            split: [one["fingerprint"] for one in inputs[split]] for split in inputs
        }
        if beside := [*chain(*self.side.tables), *self.side.events]:
            contents["side"] = _fingerprints(beside)
        config = _sections(self.config, "data", "preprocess")
        earlier = _earlier_key(self.config)
        # Format 1 split at random without saying so.
        random = {k: v for k, v in config["preprocess"].items() if (k, v) != ("split", "random")}
        is_plain = self.config.data.time is None
        key = fingerprint(
            contents, config | {"preprocess": random} if is_plain else config, earlier
        )
        return {"key": key, "inputs": inputs, "warm_start": earlier, "config": config}


def model_entry(folder: RunFolder, config: Config, custom: "Custom | None") -> dict[str, Any]:
    """What `run.json` records of the model stage."""
    sections = _sections(config, "model", "train")
    entry = {"key": fingerprint(folder.require("data")["key"], sections), "config": sections}
    if custom is None:
        return entry
    fields = EncodedData(folder.data).schema(config.train.loss)
    return entry | custom.keys(fields, config.model, config.train.seed)


def is_trained(folder: RunFolder, config: Config, custom: "Custom | None") -> bool:
    """Whether the folder holds the model of these settings and, if it is given, of this code."""
    if (model := folder.finished("model")) is None:
        return False
    wanted = ({"code": None} if custom else {}) | model_entry(folder, config, custom)
    return all(model.get(name) == wanted[name] for name in wanted.keys() - {"config"})


def protect_model(
    folder: RunFolder, data_key: str, config: Config | None, custom: "Custom | None" = None
) -> None:
    """Refuses to replace a trained model by one of other data or, if given, other settings."""
    if folder.finished("model") is None:
        return
    if (folder.finished("data") or {}).get("key") != data_key:
        changed = "data or preprocessing settings"
    elif config is not None and not is_trained(folder, config, custom):
        changed = "settings or code"
    else:
        return
    raise NormDNNError(
        f"{folder.path} holds a model trained with other {changed}. "
        "Choose another folder, or replace it with --overwrite."
    )


def keep_settings(folder: RunFolder, stated: Stated, config: Config) -> None:
    """Keeps the stated settings for later commands, and shows the finished stages' in full."""
    folder.state(stated)
    shown = config.model_dump(mode="json") | folder.require("data")["config"]
    shown |= (folder.finished("model") or {}).get("config", {})
    write_text(folder.config, to_yaml(shown))


def preprocess(folder: RunFolder, inputs: Inputs, beam_args: Sequence[str]) -> None:
    if (folder.finished("data") or {}).get("key") == inputs.entry["key"]:
        logger.info("The data in %s is up to date", folder.path)
        return
    from normdnn_keras.pipelines.jobs.preprocess import run_pipeline

    config = inputs.config
    logger.info(
        "Preprocessing %d columns, with the label %r", len(config.data.features), config.data.label
    )
    earlier = EncodedData(earlier_run(config.warm_start).data) if config.warm_start else None
    with folder.building("data", inputs.entry) as partial:
        run_pipeline(
            inputs.sources,
            config.data,
            config.preprocess,
            partial,
            folder.rejected,
            beam_args,
            earlier,
            inputs.side,
        )


def train(folder: RunFolder, config: Config, custom: "Custom", cluster: "Cluster | None") -> None:
    if is_trained(folder, config, custom):
        logger.info("The model in %s is up to date", folder.path)
    else:
        import tensorflow as tf

        from normdnn_keras.training import WarmStart, fit

        if cluster and (config.train.tune or custom.callbacks):
            raise NormDNNError("--tune and Keras callbacks need the model on one machine.")
        if _earlier_key(config) != folder.require("data")["warm_start"]:
            raise NormDNNError(
                f"{folder.path} was not preprocessed for a warm start from this run. "
                "Give --warm-start to normdnn run or normdnn preprocess."
            )
        earlier = earlier_run(config.warm_start) if config.warm_start else None
        logger.info("Training %s", config.model.name)
        gpus.report(len(tf.config.list_logical_devices("GPU")))
        entry = model_entry(folder, config, custom)
        checkpoints = folder.checkpoints / (entry["key"] + entry.get("code", ""))
        data = EncodedData(folder.data)
        warm_start = WarmStart(EncodedData(earlier.data), earlier.model) if earlier else None
        with folder.building("model", entry) as partial:
            if config.train.tune:
                from normdnn_keras.workflow.tuning import tune

                entry["tuned"] = tune(data, config, custom, partial, checkpoints, warm_start)
                entry["config"] = merge(entry["config"], entry["tuned"], {"train.tune": 0})
            else:
                fit(
                    data,
                    config.model,
                    config.train,
                    partial,
                    custom=custom,
                    checkpoints=checkpoints,
                    warm_start=warm_start,
                    cluster=cluster,
                )
    remove(folder.checkpoints)


def evaluate(folder: RunFolder) -> dict[str, Any]:
    loss = folder.require("model")["config"]["train"]["loss"]
    from normdnn_keras.evaluation.scoring import Scorer
    from normdnn_keras.training import History, load_model
    from normdnn_keras.training.saving import held_out_model
    from normdnn_keras.workflow.run_report import write_report

    data = EncodedData(folder.data)
    fields = data.schema(loss)
    # A file that was held out is scored by the final model, and a period by one that never saw it.
    folders = {
        s: held_out_model(folder.model) if data.is_recent(s) else folder.model for s in SPLITS[1:]
    }
    scorers = {path: Scorer(load_model(path, fields), fields) for path in set(folders.values())}
    history = History.model_validate_json((folder.model / "history.json").read_bytes())
    metrics: dict[str, Any] = {
        "train": {
            "rows": data.rows("train"),
            "rows_per_second": history.rows_per_second,
            "epochs": history.checks[-1]["epoch"],
            "best_epoch": history.checks[history.best]["epoch"],
        },
        **{
            split: history.custom.get(split, {})
            | scorers[folders[split]].summary(data.batches(split))
            for split in SPLITS[1:]
        },
        "split": describe_split(folder, data),
        "rejected_rows": data.summary.rejected,
    }
    further = {"position": history.position, "unknown_keys": data.summary.unknown_keys}
    metrics |= {name: value for name, value in further.items() if value}
    write_text(folder.metrics, json.dumps(metrics, indent=1) + "\n")
    write_report(
        folder, scorers[folders["test" if data.rows("test") else "valid"]], fields, history, metrics
    )
    return metrics


def describe_split(folder: RunFolder, data: EncodedData) -> dict[str, Any]:
    """How the rows were split, as `metrics.json` says it."""
    given, summary = folder.require("data")["inputs"], data.summary
    by_time = summary.data.time is not None and summary.preprocess.split != "random"
    by = "files" if len(given) == len(SPLITS) else "time" if by_time else "random"
    return {
        "by": by,
        "time": summary.data.time if by_time else None,
        "files": sorted(given.keys() - {"train"}),
    }


def export(folder: RunFolder, config: Config) -> Location:
    entry = folder.require("model")
    key = export_key(entry, config.export.model_dump(mode="json"))
    origin = {"key": key, "model_digest": model_digest(folder.model)}
    version = next(iter(list_versions(folder.export).values()), None)
    if version is None or not origin.items() <= Export(version).record.items():
        from normdnn_keras.serving.export import write_export
        from normdnn_keras.training import load_model

        data, loss = EncodedData(folder.data), entry["config"]["train"]["loss"]
        model = load_model(folder.model, data.fields)
        version = write_export(
            model, data, folder.export, loss=loss, config=config.export, origin=origin
        )
    version = with_refreshed(version, EncodedData(folder.data))
    logger.info("The export is in %s", version)
    return version


def _earlier_key(config: Config) -> str | None:
    return earlier_run(config.warm_start).require("model")["key"] if config.warm_start else None


def _sections(config: Config, *names: str) -> dict[str, Any]:
    return {name: getattr(config, name).model_dump(mode="json") for name in names}


def _fingerprints(sources: Sequence[Source]) -> list[str]:
    return overlapped(lambda source: source.fingerprint(), sources)


def _refuse_overlap(sources: dict[Split, list[Source]]) -> None:
    """A glob that also matches the held-out files would train on them."""
    training = set(_fingerprints(sources["train"] if len(sources) > 1 else []))
    for split in sources.keys() - {"train"}:
        for source in sources[split]:
            if source.fingerprint() in training:
                raise NormDNNError(
                    f"{source.name} is given as --{split} and is also among the training files."
                )
