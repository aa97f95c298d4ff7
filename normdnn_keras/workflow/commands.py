"""The commands that make and continue a run, as Python functions.

They share these arguments:

- `data`, `valid`, `test`: a path, glob or folder, a pandas or Arrow table, or a list of them.
- `out`, `run`: a run folder, on a disk or in an object store.
- `join`: a side table or a list of them. `events`: the timed events of a history.
- `config`: a YAML file of settings.
- `settings`: more of them, such as `{"train.batch_size": 512}`.
- `options`: the commands' own options: `label`, `drop`, `context`, `history`, `position`, `preset`,
  `negative_rate`, `split`, `model`, `recipe`, `epochs`, `seed`, `tune` and `warm_start`. `label`
  may be a list, and `model` a builder. Training also takes Keras's `optimizer`, `loss`, `metrics`
  and `callbacks`.
- `overwrite`: whether a model trained on other data or with other settings may be replaced.
- `beam_args`: Beam's own options.

Work that is already done is not done again, and interrupted training resumes.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from normdnn_keras.config import Config, DataConfig, Stated, merge, state, to_yaml
from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.logs import checked_rate
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.detection.side_data import check_events
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import MODEL_FILE, RunFolder
from normdnn_keras.workflow import stages
from normdnn_keras.workflow.machines import Machines
from normdnn_keras.workflow.settings import custom, describe, resolve, split_options
from normdnn_keras.workflow.warm_start import check_inheritable, inherit

_Path = Location | str
_Settings = Mapping[str, Any] | None
_FORMAT_1_MODEL = {"embedding_std": 0.01, "epsilon": 0.01, "hidden": [400, 400, 400]}
_FORMAT_1_TRAIN = {"learning_rate": 0.001}
"""The defaults of format 1, which such runs keep."""


def init(
    data: Any,
    *,
    join: Any = None,
    events: Any = None,
    config: Path | str | None = None,
    settings: _Settings = None,
    **options: Any,
) -> str:
    """The inferred configuration as YAML, with the reason for each column's role."""
    stated = state(config, settings, split_options(options)[0])
    return to_yaml(
        stated
        | {
            "data": describe(
                readers.resolve(data), stated, SideData.of(join, events), check_leaks=False
            )["data"]
        }
    )


def run(
    data: Any,
    out: _Path,
    *,
    valid: Any = None,
    test: Any = None,
    join: Any = None,
    events: Any = None,
    config: Path | str | None = None,
    settings: _Settings = None,
    overwrite: bool = False,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Preprocesses, trains, evaluates and exports. Returns what `metrics.json` holds.

    In a cluster that is the leader's to do. The other processes return an empty dict.
    """
    machines, (options, objects) = Machines(), split_options(options)
    given = state(config, settings, options)
    if machines.follows:
        machines.follow(out, custom(given, objects))
        return {}
    with ExitStack() as stack:
        with machines.leading():
            stated = _with_its_defaults(inherit(given, out), RunFolder(out))
            inputs = stages.Inputs.of(data, valid, test, stated, SideData.of(join, events))
            (code := custom(given, objects)).check(inputs.config.model)
            folder = stack.enter_context(RunFolder(out).open(create=True))
            if not overwrite:
                stages.protect_model(folder, inputs.entry["key"], inputs.config, code)
            stages.preprocess(folder, inputs, beam_args)
            if folder.finished("model") is None:
                stages.keep_settings(folder, stated, inputs.config)
            stages.train(folder, inputs.config, code, machines.cluster)
        stages.keep_settings(folder, stated, inputs.config)
        metrics = stages.evaluate(folder)
        stages.export(folder, inputs.config)
    return metrics


def preprocess(
    data: Any,
    out: _Path,
    *,
    valid: Any = None,
    test: Any = None,
    join: Any = None,
    events: Any = None,
    config: Path | str | None = None,
    settings: _Settings = None,
    overwrite: bool = False,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> Location:
    """Encodes a log, and keeps the settings for `train`. Returns the folder for `EncodedData`."""
    options, objects = split_options(options)
    if objects.keys() - {"builder"}:
        raise NormDNNError("A run folder cannot keep Keras objects. Give them to train or run.")
    stated = inherit(state(config, settings, options), out)
    inputs = stages.Inputs.of(data, valid, test, stated, SideData.of(join, events))
    with RunFolder(out).open(create=True) as folder:
        if not overwrite:
            stages.protect_model(folder, inputs.entry["key"], None)
        stages.preprocess(folder, inputs, beam_args)
        stages.keep_settings(folder, stated, inputs.config)
    return folder.data


def train(
    run: _Path,
    *,
    config: Path | str | None = None,
    settings: _Settings = None,
    overwrite: bool = False,
    **options: Any,
) -> Location:
    """Trains on a preprocessed run. Returns the `.keras` file."""
    machines, (options, objects) = Machines(), split_options(options)
    given, folder = state(config, settings, options), RunFolder(run)
    if machines.follows:
        machines.follow(run, custom(given, objects))
        return folder.model / MODEL_FILE
    with machines.leading(), folder.open():
        stated, resolved = _continued(folder, given)
        check_inheritable(resolved)
        code = custom(given, objects)
        if not overwrite:
            stages.protect_model(folder, folder.require("data")["key"], resolved, code)
        stages.train(folder, resolved, code, machines.cluster)
        stages.keep_settings(folder, stated, resolved)
    return folder.model / MODEL_FILE


def evaluate(
    run: _Path,
    data: Any = None,
    *,
    slices: Sequence[str] = (),
    negative_rate: float | None = None,
    report: _Path | None = None,
) -> dict[str, Any]:
    """Measures a trained run on its held-out rows, and returns what `metrics.json` holds.

    With `data`, a labelled log, it measures an export on that instead and changes nothing in the
    run. It then returns each metric with its interval, and the same for each of the `slices`.

    Args:
        run: With `data`, it may also be a folder of versions, whose newest is taken, or one.
        slices: Columns of `data` whose values are also measured apart.
        negative_rate: The share of its negatives that `data` kept.
        report: An HTML file for the results on `data`.
    """
    if data is not None:
        from normdnn_keras.workflow.evaluate_log import evaluate_log

        return evaluate_log(run, data, slices=slices, negative_rate=negative_rate, report=report)
    if slices or negative_rate is not None or report is not None:
        raise NormDNNError("--slice, --negative-rate and --report need DATA, a labelled log.")
    with RunFolder(run).open() as folder:
        return stages.evaluate(folder)


def export(run: _Path, *, config: Path | str | None = None, settings: _Settings = None) -> Location:
    """Exports a trained run. Returns the version's folder."""
    given = state(config, settings, {})
    with RunFolder(run).open() as folder:
        stated, resolved = _continued(folder, given)
        if given.keys() - {"export"}:
            stages.protect_model(folder, folder.require("data")["key"], resolved)
            custom(given, {})  # Imports a named model, whose layers Keras can then load.
        version = stages.export(folder, resolved)
        stages.keep_settings(folder, stated, resolved)
    return version


def refresh(
    run: _Path,
    data: Any = None,
    *,
    join: Any = None,
    events: Any = None,
    negative_rate: float | None = None,
    beam_args: Sequence[str] = (),
) -> Location:
    """Updates a run's statistics, histories and side tables, without training.

    Args:
        data: New labelled rows.
        join: Newer rows of side tables. Other keys keep theirs.
        negative_rate: The share of its negatives that `data` kept.

    Returns:
        The new version's folder.
    """
    side, sources = SideData.of(join, events), [] if data is None else readers.resolve(data)
    if not (sources or side.tables or side.events):
        raise NormDNNError("Give DATA, --join or --events to refresh with.")
    with RunFolder(run).open() as folder:
        _, config = _continued(folder, {})
        folder.require("model")
        encoded = EncodedData(folder.data)
        summary = encoded.summary
        if sources and not (
            summary.clock and (summary.preprocess.click_statistics or summary.data.histories)
        ):
            raise NormDNNError(
                f"{run} has no point-in-time statistics to refresh. They need clicks, an event "
                "time and --split time. To add rows to this run, warm-start from it."
            )
        check_events(side.events, summary.data)
        rate = checked_rate(negative_rate, config.data) if sources else 1.0
        from normdnn_keras.pipelines.jobs.refreshing import refresh_state

        refresh_state(encoded, sources, side, rate, beam_args)
        return stages.export(folder, config)


def _with_its_defaults(stated: Stated, folder: RunFolder) -> Stated:
    config = Config.checked(stated)
    is_old = (folder.path / "run.json").exists() and folder.record()["normdnn_format"] == 1
    if not is_old or config.recipe != "default":
        return stated
    model = _FORMAT_1_MODEL if config.model.name == "normdnn" else {}
    return merge({"model": model, "train": _FORMAT_1_TRAIN}, stated)


def _continued(folder: RunFolder, given: Stated) -> tuple[Stated, Config]:
    """The run's settings under those now given, which must not call for other preprocessing."""
    done = folder.require("data")["config"]
    before = folder.record()["settings"]
    old, new = (Config.checked(one).model for one in (before, merge(before, given)))
    # Options do not pass between a built-in model and a user's.
    kept = {k: v for k, v in before.items() if k != "model" or old.is_built_in == new.is_built_in}
    stated = _with_its_defaults(merge(kept, given), folder)
    config, earlier = resolve(stated), resolve(before)
    same_data = config.data in (earlier.data, DataConfig.model_validate(done["data"]))
    same_encoding = (
        config.preprocess == earlier.preprocess
        or config.preprocess.model_dump() == done["preprocess"]
    )
    if not (same_data and same_encoding):
        raise NormDNNError(
            f"These settings need other preprocessing than {folder.path} has had. "
            "Give them to normdnn run or normdnn preprocess."
        )
    return stated, resolve(config.model_dump() | {"data": done["data"]})
