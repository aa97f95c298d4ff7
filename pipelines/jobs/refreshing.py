"""Updating what a run's export looks up. The run's own state stays as it is, for a warm start."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.pipelines.dataset import STATE_MANIFEST, DataFolder, EncodedData
from normdnn_keras.pipelines.features import token_fields, tokens
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs import counted_rows, splitting, staging, timeline
from normdnn_keras.pipelines.jobs.histories import build_histories
from normdnn_keras.pipelines.jobs.joining import keep_tables
from normdnn_keras.pipelines.jobs.parts import StagedLog
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner, discard
from normdnn_keras.pipelines.jobs.token_table import VOCABULARY_ASSET, write_asset
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.storage.files import copy, entries, move, remove, write_text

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
    config = data.summary.preprocess
    states = [path for path in entries(data.refreshed) if path.name.isdigit()]
    # Only a binary label has statistics.
    counted = tuple(one for one in data.summary.data.other_labels if one.labels != "real")
    update = {"negative_rate": negative_rate, "other_labels": counted, "position": None}
    described = data.summary.data.model_copy(update=update)
    new = DataFolder((data.refreshed / ".partial").absolute())
    runner = Runner(tuple(beam_args), new.folder / f"scratch-{uuid4().hex}")
    remove(new.folder)
    runner.scratch.mkdir(parents=True)
    try:
        keep_tables(side, described, new.tables, data, adding=True)
        log, is_new = StagedLog(described, runner, [], 0, [], 0), False
        if sources:
            rejects = Rejects(data.refreshed / "rejected.jsonl")
            log = staging.read({"train": sources}, described, runner, rejects, new.tables)
            log, is_new = _uncounted(log, data, new)
        if not (is_new or side.tables or side.events):
            return
        before = data.latest(data.tables)
        build_histories(log, side.events, new.tables, before, config.max_vocabulary)
        if is_new:
            _count(log, config, data, new)
        for name in (new.vocabulary.name, new.counted.name, VOCABULARY_ASSET, _CLOCK):
            if not is_new and (kept := data.latest(data.folder / name)).exists():
                copy(kept, new.folder / name)
        discard(runner.scratch)
        write_text(new.folder / STATE_MANIFEST, "")
        move(new.folder, data.refreshed / str(time.time_ns()), STATE_MANIFEST)
    finally:
        discard(new.folder)
    for state in states:
        remove(state, STATE_MANIFEST)


def _uncounted(log: StagedLog, data: EncodedData, new: DataFolder) -> tuple[StagedLog, bool]:
    """The log with its clock and its counted rows marked, and whether it has any others."""
    path = data.latest(data.folder / _CLOCK)
    clock = Clock.model_validate_json(path.read_bytes()) if path.exists() else data.summary.clock
    log = splitting.with_clock(log, data.summary.preprocess, clock)
    log, skipped = counted_rows.skip_counted(
        log, data.latest(data.counted), new.counted, strict=True
    )
    logger.info(
        "Counting %s new rows. %s were counted before, are too old to tell, or have no time.",
        *(f"{count:,}" for count in (log.rows_to_split - skipped, skipped)),
    )
    return log, skipped < log.rows_to_split


def _count(
    log: StagedLog,
    config: PreprocessConfig,
    data: EncodedData,
    new: DataFolder,
) -> None:
    found, _, after = timeline.replay(log, config, data.latest(data.vocabulary), is_run=False)
    names = token_fields(log.config)
    vocabulary = Vocabulary.of(found, tokens.fixed_keys([b""], names)[0], config)
    statistics, _ = timeline.served(vars(vocabulary), names, after.clock, config)
    vocabulary = replace(vocabulary, statistics=statistics)
    vocabulary.save(new.vocabulary)
    write_asset(log.config, vocabulary, new.folder / VOCABULARY_ASSET)
    write_text(new.folder / _CLOCK, after.clock.model_dump_json())
