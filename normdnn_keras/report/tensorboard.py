"""A training history as TensorBoard logs."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.util.event_pb2 import Event

from normdnn_keras.storage.files import move, remove, staging
from normdnn_keras.storage.paths import Location

_TAGS = {
    "train": {"train_loss": "loss", "epoch": "epoch"},
    "validation": {name: name for name in ("auc", "group_auc", "logloss", "rmse", "mean_score")},
}


def write_logs(checks: Sequence[dict[str, Any]], folder: Location) -> None:
    """Replaces `folder` with each check's scalars. `tf.summary` would need TensorBoard itself."""
    with staging(folder.with_name(f".partial.{folder.name}")) as partial:
        _write(checks, partial)
        remove(folder)
        move(partial, folder)


def _write(checks: Sequence[dict[str, Any]], folder: Path) -> None:
    now = time.time()
    for run, tags in _TAGS.items():
        (folder / run).mkdir(parents=True)
        with tf.io.TFRecordWriter(str(folder / run / f"events.out.tfevents.{now:.0f}")) as writer:
            writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
            for check in checks:
                values = [
                    {"tag": tag, "simple_value": check[name]}
                    for name, tag in tags.items()
                    if check.get(name) is not None
                ]
                event = Event(wall_time=now, step=check["step"], summary={"value": values})
                writer.write(event.SerializeToString())
