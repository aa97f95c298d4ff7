"""What a warm start takes from the earlier run's settings, and what it may not change."""

from normdnn_keras.config import Config, ModelConfig, Stated, merge
from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.paths import Location, locate
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.workflow.settings import resolve

_TRAINING = {"epochs": 3}
"""A model that starts near its best needs few passes."""

_FREE_MODEL_OPTIONS = ("dropout", "pooling_dropout")
_FIXED = (
    "data.label",
    "data.positive",
    "data.threshold",
    "data.impressions",
    "data.other_labels",
    "data.implies",
    "data.position",
    "data.time",
    "data.serial_ids",
    "data.matches",
    "preprocess.buckets",
    "preprocess.scaling",
    "preprocess.click_statistics",
    "train.loss",
    "train.optimizer",
)


def earlier_run(path: str) -> RunFolder:
    """The finished run that a warm start names. It is only read."""
    folder = RunFolder(path)
    if not (folder.path / "run.json").exists():
        raise NormDNNError(f"There is no run in {path} to warm-start from.")
    folder.require("model")
    return folder


def inherit(stated: Stated, out: Location | str) -> Stated:
    """The earlier run's settings, if there is one, under the stated ones."""
    if stated.get("warm_start") is None:
        return stated
    folder = earlier_run(str(stated["warm_start"]))
    if folder.path.resolve() == locate(out).resolve():
        raise NormDNNError("A warm start needs a new folder: --out is the run that it starts from.")
    before = _settings(folder)
    rate = before["data"].pop("negative_rate")
    if rate < 1 and "negative_rate" not in stated.get("data", {}):
        raise NormDNNError(
            f"The log of {folder.path} kept {rate:g} of its negatives. "
            "Say what this one kept with --negative-rate, which is 1 for all."
        )
    del before["data"]["held_out_negative_rate"], before["preprocess"]["freeze_statistics"]
    old, new = (ModelConfig.checked(one["model"]) for one in (before, merge(before, stated)))
    if (name := new.name) != old.name and (old.is_built_in or new.is_built_in):
        raise NormDNNError(
            f"{folder.path} holds a {before['model']['name']}, which cannot warm-start a {name}."
        )
    chosen = merge(folder.record()["settings"], folder.require("model").get("tuned", {}))
    own = ("epochs", "tune")
    columns = {column["name"]: column for column in before["data"]["columns"]}
    given = Config.checked(stated).data
    changed = {column.name: column.model_dump(mode="json") for column in given.columns}
    used = {name for name, column in columns.items() if column["role"] != "drop"}
    added = {column.name for column in given.features} - used
    if before["data"]["label"] in changed:
        columns = {}
    else:
        stated = merge(stated, {"data.columns": list((columns | changed).values())})
    now_used = {n for n, c in (columns | changed).items() if c["role"] != "drop"} - set(given.drop)
    before["data"]["drop"] = [name for name in before["data"]["drop"] if name not in added]
    before["data"]["context"] = [name for name in before["data"]["context"] if name in now_used]
    before["data"]["pairs"] = None
    # With other columns the dense layers start anew, and need their usual time.
    before["train"] = _TRAINING if now_used == used else {}
    before["train"] = before["train"] | {
        k: v for k, v in chosen.get("train", {}).items() if k not in own
    }
    before |= {section: chosen[section] for section in ("recipe", "export") if section in chosen}
    return merge(before, stated, {"warm_start": str(folder.path.absolute())})


def check_inheritable(config: Config) -> None:
    """Refuses a change after which the earlier weights would mean something else."""
    if config.warm_start is None:
        return
    folder = earlier_run(config.warm_start)
    before = resolve(_settings(folder))
    remedy = f"Keep it as it is in {folder.path}, or train without --warm-start."
    old, new = (
        {
            c.name: (
                c.role,
                c.separator,
                c.hash_buckets,
                c.table,
                c.name in one.data.shared,
                c.length if c.role == "vector" else c.candidate,
            )
            for c in one.data.features
        }
        for one in (before, config)
    )
    kept = [name for name in old if name in new]
    if changed := [repr(name) for name in kept if old[name] != new[name]]:
        raise NormDNNError(
            f"The columns differ from the earlier run's in {', '.join(changed)}. {remedy}"
        )
    if kept != [name for name in new if name in old]:
        raise NormDNNError(f"The columns differ from the earlier run's in their order. {remedy}")
    built = {h.name: (h.user, h.from_events) for h in before.data.histories}
    for one in config.data.histories:
        if built.get(one.name, own := (one.user, one.from_events)) != own:
            raise NormDNNError(f"{one.name!r} was built from other events. {remedy}")
    if config.data.pairs not in (None, before.data.pairs):
        raise NormDNNError(f"A warm start cannot change data.pairs. {remedy}")
    if (before.preprocess.split == "time") != (config.preprocess.split == "time"):
        raise NormDNNError(f"A warm start cannot change --split. {remedy}")
    options = before.model.options.keys() - _FREE_MODEL_OPTIONS if before.model.is_built_in else ()
    for path in (*_FIXED, *(f"model.{name}" for name in options)):
        section, name = path.split(".")
        if getattr(getattr(before, section), name) != getattr(getattr(config, section), name):
            raise NormDNNError(f"A warm start cannot change {path}. {remedy}")


def _settings(folder: RunFolder) -> Stated:
    return merge(folder.require("data")["config"], folder.require("model")["config"])
