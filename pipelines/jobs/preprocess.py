"""Preprocessing: read, analyze, write the transform graph, and encode."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np

from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Schema
from normdnn_keras.pipelines.dataset import DataFolder, EncodedData, SplitSummary, Summary
from normdnn_keras.pipelines.features import CONTEXT, groups
from normdnn_keras.pipelines.jobs import counted_rows, splitting
from normdnn_keras.pipelines.jobs.analysis import Analysis, analyze
from normdnn_keras.pipelines.jobs.encoding import encode
from normdnn_keras.pipelines.jobs.graph import write_transform
from normdnn_keras.pipelines.jobs.histories import build_histories
from normdnn_keras.pipelines.jobs.joining import check_tables, keep_tables
from normdnn_keras.pipelines.jobs.pairs import choose_pairs
from normdnn_keras.pipelines.jobs.parts import StagedLog
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.replaying import write_replay
from normdnn_keras.pipelines.jobs.runner import Runner, discard
from normdnn_keras.pipelines.jobs.samples import write_profile, write_sample
from normdnn_keras.pipelines.jobs.staging import read
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.shards import Index, write_index
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.pipelines.splits import SPLITS, Split
from normdnn_keras.storage.arrays import read_arrays
from normdnn_keras.storage.files import write_text
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import FORMAT_VERSION

logger = logging.getLogger(__name__)

_SMALL_LOG = 500_000
_MOST_DIGESTS = 10_000


def run_pipeline(
    sources: Mapping[Split, Sequence[Source]],
    data: DataConfig,
    config: PreprocessConfig,
    folder: Location,
    rejected: Location,
    beam_args: Sequence[str] = (),
    earlier: EncodedData | None = None,
    side: SideData = SideData(),  # noqa: B008
) -> None:
    """Fills the empty `folder` with what `EncodedData` reads. Malformed rows go to `rejected`."""
    paths = DataFolder(folder.absolute())
    runner = Runner(tuple(beam_args), paths.folder / f"scratch-{uuid4().hex}")
    runner.scratch.mkdir(parents=True)
    if data.labels in ("real", "rate"):
        config = config.model_copy(update={"click_statistics": False})
    rejects = Rejects(rejected)
    try:
        keep_tables(side, data, paths.tables, earlier, adding=False)
        log = _checked(read(sources, data, runner, rejects, paths.tables), config, earlier, paths)
        unknown_keys = check_tables(log, paths.tables)
        log = splitting.split(log, config, sources)
        sizes = ", ".join(f"{size.rows:,} {name} rows" for name, size in log.splits.items())
        by = f"by time ({data.time!r})" if log.parts[0].splitter.by_time else "at random"
        logger.info("Read %s%s", sizes, f", split {by}" * (len(sources) < len(SPLITS)))
        if data.histories:
            before = earlier.tables.absolute() if earlier else None
            build_histories(log, side.events, paths.tables, before, config.max_vocabulary, log.end)
        is_small = log.splits["train"].rows <= _SMALL_LOG
        if config.statistics_min_count is None:
            config = config.model_copy(
                update={"statistics_min_count": 1 if is_small or log.clock else 2}
            )
        if earlier is not None:
            names = {column.name for column in data.features}
            kept = tuple(pair for pair in earlier.summary.data.pairs or () if names >= set(pair))
            data = data.model_copy(update={"pairs": kept})
        elif data.pairs is None and (is_small or log.clock) and config.click_statistics:
            data = data.model_copy(update={"pairs": choose_pairs(log, config)})
        if data.pairs:
            logger.info("Pairing %s", ", ".join(f"{a!r} with {b!r}" for a, b in data.pairs))
        log = replace(log, config=data)
        analysis = analyze(log, config, earlier)
        analysis.vocabulary.save(paths.vocabulary)
        write_transform(analysis, paths.transform)
        index, special = encode(log, analysis, paths.transform, paths.shards)
        write_sample(log, paths.sample)
        write_profile(log, paths.profile)
    finally:
        discard(runner.scratch)
    summary = _summarize(log, analysis, special, rejects)
    summary = summary.model_copy(update={"unknown_keys": unknown_keys})
    if earlier is not None:
        summary = _with_earlier(summary, analysis, earlier, paths, index)
    write_index(paths.shards, index)
    write_text(paths.summary_path, summary.model_dump_json(indent=1))
    logger.info(
        "Encoded %d fields with %s ids",
        len(summary.fields),
        f"{sum(f.size for f in summary.fields):,}",
    )


def _checked(
    log: StagedLog, config: PreprocessConfig, earlier: EncodedData | None, paths: DataFolder
) -> StagedLog:
    """Sees that no row counts twice, and gives a log with event times its clock."""
    before = earlier.summary if earlier else None
    counted_rows.refuse_twice(log, before.digests if before else [])
    if log.repeated >= 0.001:
        logger.warning(
            "%.1f%% of the rows repeat another. Repeats stay in one split.", 100 * log.repeated
        )
    if config.split != "time":
        return log
    log = splitting.with_clock(log, config, before.clock if before else None)
    log, skipped = counted_rows.skip_counted(
        log, earlier.counted.absolute() if earlier else None, paths.counted, strict=False
    )
    if skipped == log.rows_to_split:
        raise NormDNNError(
            "The earlier run has already trained on all of these rows. Give new ones."
        )
    if skipped:
        logger.info("Leaving out %s rows that an earlier run has counted", f"{skipped:,}")
    return log


def _with_earlier(
    summary: Summary, analysis: Analysis, earlier: EncodedData, paths: DataFolder, index: Index
) -> Summary:
    """Adds a warm start's replayed rows, if they were sampled and refreshed as the new ones are."""
    old, new = earlier.summary.splits["train"], summary.splits["train"]
    update: dict[str, Any] = {
        "digests": (earlier.summary.digests + summary.digests)[-_MOST_DIGESTS:]
    }
    intervals = {one.clock and one.clock.interval for one in (earlier.summary, summary)}
    if old.negative_rate == new.negative_rate and len(intervals) == 1:
        weighted = "weight" in read_arrays(paths.shards / min(index, key=index.__getitem__))
        fields = Schema(summary.fields)
        replay = write_replay(
            earlier, analysis.vocabulary, fields, new.rows, weighted, paths.shards
        )
        update["replayed"] = sum(replay.values())
        index |= replay
    return summary.model_copy(update=update)


def _summarize(
    log: StagedLog, analysis: Analysis, special: np.ndarray, rejects: Rejects
) -> Summary:
    by_column = analysis.fields()
    fields = {
        prefix: [field for column in columns for field in by_column[column.name]]
        for prefix, columns in groups(log.config).items()
    }
    ordered = [field for group in fields.values() for field in group]
    return Summary(
        normdnn_format=FORMAT_VERSION,
        data=log.config,
        preprocess=analysis.config,
        fields=tuple(ordered),
        context_fields=len(fields.get(CONTEXT, ())),
        fitted=analysis.fitted,
        counted_rows=analysis.counted_rows,
        click_rate=analysis.click_rate,
        smoothing_shares=analysis.shares,
        clock=analysis.timeline.clock if analysis.timeline else None,
        digests=[digest for split, _, digest in log.digests if split == "train"],
        repeated=log.repeated,
        rejected=rejects.rejected.total(),
        sampled_out=rejects.accepted.total() - sum(size.rows for size in log.splits.values()),
        splits={
            split: SplitSummary(
                **{n: x for n, x in vars(log.splits[split]).items() if n != "first_part"},
                missing=missing,
                # A number has no unseen id: its 1 is the lowest bucket.
                unseen=[
                    n * (field.kind != "numeric") for n, field in zip(unseen, ordered, strict=True)
                ],
            )
            for split, (missing, unseen) in zip(SPLITS, special.tolist(), strict=True)
        },
    )
