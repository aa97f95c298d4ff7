"""Running a grid, and going on where an earlier call stopped."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from normdnn_keras import gpus
from normdnn_keras.config import Config, state
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.storage.files import remove, write_text
from normdnn_keras.storage.paths import locate
from normdnn_keras.storage.run_folder import RunFolder, fingerprint
from normdnn_keras.study.grid import Grid, load_grid
from normdnn_keras.study.plots import write_plots
from normdnn_keras.study.results import Outcome, Trial
from normdnn_keras.study.table import escape, tabulate, to_markdown, write_csv
from normdnn_keras.study.trial import run_trial
from normdnn_keras.training import Custom
from normdnn_keras.workflow import stages
from normdnn_keras.workflow.settings import custom, split_options

logger = logging.getLogger(__name__)

MAX_SEEDS = 1000


def study(
    grid: str | Path,
    data: Any,
    out: Path | str,
    *,
    seeds: int = 3,
    valid: Any = None,
    test: Any = None,
    join: Any = None,
    events: Any = None,
    config: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """Trains each of a grid's variants, and returns the table that it writes to `out/<grid>/`.

    Variants that encode the log alike share one preprocessing. Finished trials are kept, so a
    second call with more seeds, or with another grid, trains only what is new. The other arguments
    are those of `normdnn_keras.run`.

    Args:
        grid: The name of a built-in grid, or a YAML file.
        seeds: How many seeds each variant gets, counting up from `train.seed`.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise NormDNNError(f"A study takes 1 to {MAX_SEEDS:,} seeds, not {seeds}.")
    gpus.load_cuda()
    if not isinstance(locate(out), Path):
        raise NormDNNError("A study's --out has to be a folder on a disk.")
    plan, out = load_grid(grid), Path(out)
    options, objects = split_options(options)
    variants = plan.configs(state(config, settings, options))
    if any(own.warm_start or own.train.tune for _, own in variants):
        raise NormDNNError(
            "A study trains each variant once, from scratch. Leave out the warm start and tuning."
        )
    work = out / "trials"
    if out.exists() and not work.is_dir() and any(out.iterdir()):
        raise NormDNNError(f"{out} is not empty and is not a study's folder. Choose another --out.")
    groups: dict[str, list[tuple[Outcome, Config]]] = {}
    outcomes = [Outcome(variant, [], []) for variant, _ in variants]
    for outcome, (_, own) in zip(outcomes, variants, strict=True):
        groups.setdefault(_key(own, "data", "preprocess"), []).append((outcome, own))
    for group in groups.values():
        inputs = stages.Inputs.of(
            data, valid, test, group[0][1].model_dump(), SideData.of(join, events)
        )
        with RunFolder(work / inputs.entry["key"]).open(create=True) as folder:
            stages.preprocess(folder, inputs, beam_args)

            for number in range(seeds):
                for outcome, own in group:
                    train = own.train.model_copy(update={"seed": own.train.seed + number})
                    seeded = own.model_copy(update={"train": train})
                    code = custom({"model": own.model.model_dump()}, objects)
                    _add_trial(outcome, folder, seeded, code, time_serving=number == 0)
    folder_for_table = out / Path(grid).stem
    table = _write(plan, outcomes, folder_for_table)
    if failed := [outcome for outcome in outcomes if outcome.failures]:
        raise NormDNNError(
            f"{len(failed)} of {len(outcomes)} variants failed, and the rest are in "
            f"{folder_for_table}. {failed[0].variant.name}: {failed[0].failures[0]}"
        )
    return table


def _key(config: Config, *sections: str) -> str:
    return fingerprint(config.model_dump(mode="json", include=set(sections)))


def _add_trial(
    outcome: Outcome, folder: RunFolder, config: Config, code: Custom, time_serving: bool
) -> None:
    """Reads a finished trial, or runs it. One that fails does not stop the others."""
    data = EncodedData(folder.data)
    key = _key(config, "model", "train", "export")
    key += "".join(
        code.keys(data.schema(config.train.loss), config.model, config.train.seed).values()
    )
    result, scratch = folder.path / f"{key}.json", folder.checkpoints / key
    if not result.exists():
        logger.info("Training %s with seed %d", outcome.variant.name, config.train.seed)
        try:
            trial = run_trial(data, config, code, scratch, time_serving)
        except NormDNNError as error:
            logger.warning("%s failed: %s", outcome.variant.name, error)
            outcome.failures.append(str(error))
            return
        write_text(result, trial.model_dump_json())
    remove(scratch)
    outcome.trials.append(Trial.model_validate_json(result.read_bytes()))


def _write(plan: Grid, outcomes: list[Outcome], folder: Path) -> pd.DataFrame:
    folder.mkdir(exist_ok=True)
    table = tabulate(outcomes)
    write_csv(table, folder / "table.csv")
    images = [f"![{Path(name).stem}]({name})\n" for name in write_plots(plan, outcomes, folder)]
    page = [f"# {escape(plan.title)}\n", to_markdown(table), *images]
    write_text(folder / "table.md", "\n".join(page))
    logger.info("The table and the plots are in %s", folder)
    return table
