"""Updating what a run's export looks up. The run's own state stays as it is, for a warm start."""

import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.pipelines.dataset import DataFolder, EncodedData
from normdnn_keras.pipelines.features import token_fields, tokens
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs import counted_rows, splitting, staging, timeline
from normdnn_keras.pipelines.jobs.histories import build_histories
from normdnn_keras.pipelines.jobs.joining import keep_tables
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.token_table import VOCABULARY_ASSET, write_asset
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.storage.files import remove

logger = logging.getLogger(__name__)

_CLOCK = "clock.json"


def refresh_state(
    data: EncodedData,
    sources: Sequence[Source],
    side: SideData,
    negative_rate: float,
    beam_args: Sequence[str],
) -> None:
    """Adds a numbered folder under `data.refreshed`, unless nothing is new."""
    config, states = (
        data.summary.preprocess,
        [p for p in data.refreshed.glob("*") if p.name.isdigit()],
    )
    update = {"negative_rate": negative_rate, "other_labels": (), "position": None}
    described = data.summary.data.model_copy(update=update)
    new = DataFolder((data.refreshed / ".partial").absolute())
    runner = Runner(tuple(beam_args), new.folder / "scratch")
    remove(new.folder)
    runner.scratch.mkdir(parents=True)
    try:
        keep_tables(side, described, new.tables, data, adding=True)
        log, is_new = staging.StagedLog(described, [], 0, [], 0), False
        if sources:
            rejects = Rejects(data.refreshed / "rejected.jsonl")
            log = staging.read({"train": sources}, described, runner, rejects, new.tables)
            log, is_new = _uncounted(log, data, new)
        if not (is_new or side.tables or side.events):
            return
        before = data.latest(data.tables)
        build_histories(log, side.events, new.tables, before, runner, config.max_vocabulary)
        if is_new:
            _count(log, config, runner, data, new)
        for name in (new.vocabulary.name, new.counted.name, VOCABULARY_ASSET, _CLOCK):
            if not is_new and (kept := data.latest(data.folder / name)).exists():
                shutil.copyfile(kept, new.folder / name)
        remove(runner.scratch)
        new.folder.rename(data.refreshed / str(time.time_ns()))
    finally:
        remove(new.folder)
    for state in states:
        remove(state)


def _uncounted(
    log: staging.StagedLog, data: EncodedData, new: DataFolder
) -> tuple[staging.StagedLog, bool]:
    """The log with its clock and its counted rows marked, and whether it has any others."""
    path = data.latest(data.folder / _CLOCK)
    clock = Clock.model_validate_json(path.read_bytes()) if path.exists() else data.summary.clock
    log = splitting.with_clock(log, data.summary.preprocess, clock)
    assert log.clock is not None
    skipped, horizon = counted_rows.skip_counted(
        log, data.latest(data.counted), new.counted, log.clock.horizon, strict=True
    )
    logger.info(
        "Counting %s new rows. %s were counted before, are too old to tell, or have no time.",
        *(f"{count:,}" for count in (log.rows_to_split - skipped, skipped)),
    )
    clock = log.clock.model_copy(update={"horizon": horizon})
    return replace(log, clock=clock), skipped < log.rows_to_split


def _count(
    log: staging.StagedLog,
    config: PreprocessConfig,
    runner: Runner,
    data: EncodedData,
    new: DataFolder,
) -> None:
    found, _, after = timeline.replay(
        log, config, runner, data.latest(data.vocabulary), is_run=False
    )
    names = token_fields(log.config)
    vocabulary = Vocabulary.of(found, tokens.fixed_keys([b""], names)[0], config)
    statistics, _ = timeline.served(vars(vocabulary), names, after.clock, config)
    vocabulary = replace(vocabulary, statistics=statistics)
    vocabulary.save(new.vocabulary)
    write_asset(log.config, vocabulary, new.folder / VOCABULARY_ASSET)
    (new.folder / _CLOCK).write_text(after.clock.model_dump_json())
