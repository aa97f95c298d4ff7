"""Preprocessing: read, analyze, write the transform graph, and encode."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.pipelines.dataset import DataFolder, EncodedData, SplitSummary, Summary
from normdnn_keras.pipelines.features import CONTEXT, groups
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.counting import analyze
from normdnn_keras.pipelines.jobs.encoding import encode
from normdnn_keras.pipelines.jobs.graph import write_transform
from normdnn_keras.pipelines.jobs.pairs import choose_pairs
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import StagedLog, stage
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.splits import SPLITS, Split
from normdnn_keras.storage.arrays import write_arrays
from normdnn_keras.storage.run_folder import FORMAT_VERSION

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 1000
_SMALL_LOG = 500_000


def run_pipeline(
    sources: Mapping[Split, Sequence[Source]],
    data: DataConfig,
    config: PreprocessConfig,
    folder: Path,
    rejected: Path,
    beam_args: Sequence[str] = (),
    earlier: EncodedData | None = None,
) -> None:
    """Fills the empty `folder` with what `EncodedData` reads. Malformed rows go to `rejected`."""
    paths = DataFolder(folder.absolute())
    runner = Runner(tuple(beam_args), paths.folder / "scratch")
    runner.scratch.mkdir(parents=True)
    if data.labels == "real":
        config = config.model_copy(update={"click_statistics": False})
    rejects = Rejects(rejected)
    try:
        log = stage(sources, data, config, runner, rejects)
        logger.info(
            "Read %s", ", ".join(f"{size.rows:,} {name} rows" for name, size in log.splits.items())
        )
        is_small = log.splits["train"].rows <= _SMALL_LOG
        if config.statistics_min_count is None:
            config = config.model_copy(update={"statistics_min_count": 1 if is_small else 2})
        if earlier is not None:
            data = data.model_copy(update={"pairs": earlier.summary.data.pairs})
        elif data.pairs is None and is_small and config.click_statistics:
            data = data.model_copy(update={"pairs": choose_pairs(log, config)})
        if data.pairs:
            logger.info("Pairing %s", ", ".join(f"{a!r} with {b!r}" for a, b in data.pairs))
        log = replace(log, config=data)
        analysis = analyze(log, config, runner, earlier)
        analysis.vocabulary.save(paths.vocabulary)
        write_transform(analysis, paths.transform, runner.scratch)
        special = encode(log, analysis, paths.transform, paths.shards, runner)
        _write_sample(log, paths.sample)
    finally:
        shutil.rmtree(runner.scratch)
    summary = _summarize(log, analysis, special, rejects)
    paths.summary_path.write_text(summary.model_dump_json(indent=1), encoding="utf-8")
    logger.info(
        "Encoded %d fields with %s ids",
        len(summary.fields),
        f"{sum(f.size for f in summary.fields):,}",
    )


def _write_sample(log: StagedLog, path: Path) -> None:
    """The raw cells of the first validation rows, on which an export is checked."""
    for part in log.parts:
        block = part.load(log.config)
        chosen = pa.array(np.flatnonzero(block.split == SPLITS.index("valid"))[:_SAMPLE_ROWS])
        if len(chosen):
            cells = {
                name: column.take(chosen).dictionary_decode()
                for name, column in block.cells.items()
            }
            write_arrays(path, {name: column.dictionary_encode() for name, column in cells.items()})
            return


def _summarize(
    log: StagedLog, analysis: Analysis, special: np.ndarray, rejects: Rejects
) -> Summary:
    by_column = analysis.fields()
    fields = {
        prefix: [field for column in columns for field in by_column[column.name]]
        for prefix, columns in groups(log.config).items()
    }
    ordered = [field for group in fields.values() for field in group]
    starts = np.cumsum([0] + [field.id_slots for field in ordered[:-1]])
    counts = np.add.reduceat(special, starts, axis=2).tolist()
    return Summary(
        normdnn_format=FORMAT_VERSION,
        data=log.config,
        preprocess=analysis.config,
        fields=tuple(ordered),
        context_fields=len(fields.get(CONTEXT, ())),
        fitted=analysis.fitted,
        counted_rows=analysis.counted_rows,
        click_rate=analysis.click_rate,
        rejected=rejects.rejected.total(),
        sampled_out=rejects.accepted.total() - sum(size.rows for size in log.splits.values()),
        splits={
            split: SplitSummary(
                **vars(log.splits[split]),
                missing=missing,
                # A number has no unseen id: its 1 is the lowest bucket.
                unseen=[
                    n * (field.kind != "numeric") for n, field in zip(unseen, ordered, strict=True)
                ],
            )
            for split, (missing, unseen) in zip(SPLITS, counts, strict=True)
        },
    )
