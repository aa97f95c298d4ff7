"""The cases that train. Every contender gets the same ids, in batches of 1,000."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.criteo_shaped import CARDINALITIES, zipf
from benchmarks.speed import limits
from benchmarks.speed.bench import PEERS_SIZE, Bench, clone
from benchmarks.speed.results import Row, Samples
from normdnn_keras.config import ModelConfig
from normdnn_keras.models.registry import completed
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID
from normdnn_keras.storage.arrays import read_arrays, write_arrays

_TABLE_ROWS = 1_000_000
_LOG_ROWS = 500_000
_SETTINGS = ("--epochs=2", "--set=train.checks_per_epoch=1", "--set=train.batch_size=1000")
_DEEPCTR = ("Adam", "Adagrad")
"""Keras's legacy optimizers. Adam is ours too, and Adagrad is the one that updates sparsely."""


def normdnn(bench: Bench) -> Iterator[Row]:
    """NormDNN beside DeepCTR and PyTorch, and with 10M table rows."""
    run, large = (_prepare(bench, _LOG_ROWS, n * _TABLE_ROWS) for n in (1, 10))
    results = bench.alternate(
        {
            "float32, 1M table rows": partial(_train, bench, run, PEERS_SIZE),
            "bfloat16": partial(_train, bench, run, PEERS_SIZE, "--set=train.precision=bfloat16"),
            "10M table rows": partial(_train, bench, large, PEERS_SIZE),
            "PyTorch with SparseAdam, float32": partial(_torch, bench, run, "float32"),
            "PyTorch with SparseAdam, bfloat16": partial(_torch, bench, run, "bfloat16"),
            "DeepCTR": partial(_deepctr, bench, run, "dnn"),
        }
    )
    single, half, tenfold, torch_single, torch_half, deepctr = results.values()
    for dtype, ours, torch, over_deepctr, over_torch in (
        ("float32", single, torch_single, 2, 2),
        ("bfloat16", half, torch_half, 3, 1.5),
    ):
        limit = limits.rows_per_second(bench, "train", dtype)
        row = partial(Row, f"Train NormDNN, {dtype}", "rows/s", ours, limit=limit)
        yield from (row(peer, over_deepctr) for peer in _by_optimizer(deepctr))
        yield row(torch, over_torch)
    yield Row("Train NormDNN, 10M table rows", "rows/s", tenfold, single, ratio=0.8)


def models(bench: Bench) -> Iterator[Row]:
    """DeepFM, xDeepFM, NFM, DCNv2 and AutoInt at our default sizes, beside DeepCTR's."""
    for name in filter(bench.wanted, ("deepfm", "xdeepfm", "nfm", "dcn_v2", "autoint")):
        is_slow = name in ("xdeepfm", "autoint")
        run = _prepare(bench, _LOG_ROWS // (10 if is_slow else 4), _TABLE_ROWS)
        contenders = {
            name: partial(_train, bench, run, "--model", name),
            "DeepCTR": partial(_deepctr, bench, run, name),
        }
        ours, deepctr = bench.alternate(contenders).values()
        yield from (Row(f"Train {name}", "rows/s", ours, p, 2) for p in _by_optimizer(deepctr))


def _train(bench: Bench, run: Path, *options: str) -> dict[str, float]:
    """The `rows_per_second` of `metrics.json`, from its source, which spares the evaluation."""
    with bench.temporary() as folder:
        own = clone(run, folder / "run")
        bench.normdnn("train", own, *_SETTINGS, *options)
        history = json.loads((own / "model/history.json").read_bytes())
    return {"rows/s": history["timed_rows"] / history["timed_seconds"]}


def _torch(bench: Bench, run: Path, dtype: str) -> dict[str, float]:
    return bench.peer("torch_sparse", run / "rows.npz", bench.seconds, dtype).answer


def _deepctr(bench: Bench, run: Path, model: str) -> dict[str, float]:
    config = completed(ModelConfig(name=model)).model_dump_json()
    return bench.peer("deepctr_fit", run / "rows.npz", bench.seconds, config, *_DEEPCTR).answer


def _by_optimizer(deepctr: Samples) -> Iterator[Samples]:
    for name in _DEEPCTR:
        values = {"rows/s": deepctr.values.get(name, [])}
        yield Samples(f"DeepCTR with legacy {name}", values, deepctr.failure)


def _prepare(bench: Bench, log_rows: int, table_rows: int) -> Path:
    """A preprocessed run with a table of the given size, and its rows for the peers.

    Only a log of many million rows has such a vocabulary. So the ids of a short one are drawn
    again, with the same long tail over larger fields.
    """
    source = bench.preprocessed(max(5000, bench.scaled(log_rows)))

    def build(run: Path) -> None:
        data = EncodedData(shutil.copytree(source, run) / "data")
        sizes = _field_sizes(table_rows)
        random = np.random.default_rng(0)
        for path in (data.shards / "train").iterdir():
            shard = {name: np.array(column) for name, column in read_arrays(path).items()}
            for ids, field in zip(shard["ids"].T, data.fields, strict=True):
                if field.name in sizes:
                    ids[:] = FIRST_TOKEN_ID + zipf(random, sizes[field.name], len(ids))
            write_arrays(path, shard)
        fields = tuple(
            replace(field, size=max(field.size, FIRST_TOKEN_ID + sizes.get(field.name, 0)))
            for field in data.fields
        )
        summary = data.summary.model_copy(update={"fields": fields})
        data.summary_path.write_text(summary.model_dump_json())
        [rows] = data.batches("train", data.rows("train"))
        np.savez(
            run / "rows.npz", ids=rows["ids"], label=rows["label"], sizes=[f.size for f in fields]
        )

    return bench.cached(f"{source.name}-table-{table_rows}", build)


def _field_sizes(total: int) -> dict[str, int]:
    """Criteo's cardinalities, with the largest capped so that they sum to `total`."""
    caps = np.sort(CARDINALITIES)
    cap = np.interp(total, [np.minimum(caps, cap).sum() for cap in caps], caps)
    return {f"C{number}": min(size, round(cap)) for number, size in enumerate(CARDINALITIES, 1)}
