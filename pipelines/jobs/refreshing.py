"""Folding new rows into a run's statistics. The run's own stay as they are, for a warm start."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from normdnn_keras.pipelines.dataset import DataFolder, EncodedData
from normdnn_keras.pipelines.features import token_fields, tokens
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs import counted_rows, splitting, staging, timeline
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.token_table import VOCABULARY_ASSET, write_asset
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.storage.files import remove

logger = logging.getLogger(__name__)


def refresh_statistics(
    data: EncodedData, sources: Sequence[Source], negative_rate: float, beam_args: Sequence[str]
) -> None:
    """Adds a numbered folder under `data.refreshed`, unless every row has been counted."""
    summary, config = data.summary, data.summary.preprocess
    states = sorted(
        (p for p in data.refreshed.glob("*") if p.name.isdigit()), key=lambda p: int(p.name)
    )
    before, clock = DataFolder(data.folder.absolute()), summary.clock
    if states:
        before = DataFolder(states[-1].absolute())
        clock = Clock.model_validate_json((states[-1] / "clock.json").read_bytes())
    new = DataFolder((data.refreshed / ".partial").absolute())
    runner = Runner(tuple(beam_args), new.folder / "scratch")
    remove(new.folder)
    runner.scratch.mkdir(parents=True)
    try:
        described = summary.data.model_copy(update={"negative_rate": negative_rate})
        log = staging.read(
            {"train": sources}, described, runner, Rejects(data.refreshed / "rejected.jsonl")
        )
        log = splitting.with_clock(log, config, clock)
        assert log.clock is not None
        skipped, horizon = counted_rows.skip_counted(
            log, before.counted, new.counted, log.clock.horizon, strict=True
        )
        logger.info(
            "Counting %s new rows. %s were counted before, are too old to tell, or have no time.",
            *(f"{count:,}" for count in (log.rows_to_split - skipped, skipped)),
        )
        if skipped == log.rows_to_split:
            return
        found, _, after = timeline.replay(log, config, runner, before.vocabulary, is_run=False)
        vocabulary = Vocabulary.of(
            found, tokens.fixed_keys([b""], token_fields(described))[0], config
        )
        vocabulary = replace(
            vocabulary,
            statistics=timeline.served(
                vars(vocabulary), token_fields(described), after.clock, config
            )[0],
        )
        vocabulary.save(new.vocabulary)
        write_asset(described, vocabulary, new.folder / VOCABULARY_ASSET)
        (new.folder / "clock.json").write_text(
            after.clock.model_copy(update={"horizon": horizon}).model_dump_json()
        )
        remove(runner.scratch)
        new.folder.rename(data.refreshed / str(time.time_ns()))
    finally:
        remove(new.folder)
    for state in states:
        remove(state)
