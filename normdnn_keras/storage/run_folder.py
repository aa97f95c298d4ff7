"""A run's folder: its paths, its lock, and the record of which stages are finished.

A stage is entered in `run.json`, its manifest, only once all its files are in place. So whatever
stops a command, no half-written output is ever taken for a finished one.
"""

import hashlib
import json
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, Literal

from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.files import entries, move, remove, write_text
from normdnn_keras.storage.locks import locked
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location, StorePath, locate

FORMAT_VERSION = 2

MODEL_FILE, TRACED_FOLDER, EVALUATED_FOLDER = "model.keras", "traced", "evaluated"

Stage = Literal["data", "model"]

_PACKAGES = (
    "normdnn-keras",
    "apache-beam",
    "keras",
    "numpy",
    "pyarrow",
    "tensorflow",
    "tensorflow-transform",
)


def fingerprint(*parts: Any) -> str:
    """A key that changes when any of the parts, which are plain data, changes."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def export_key(model: dict[str, Any], settings: dict[str, Any]) -> str:
    """Names an export by its model stage's entry and its own settings."""
    return fingerprint(model["key"], {"export": settings})


def model_digest(folder: Location) -> str:
    """Changes with the model in a folder, even if a user has replaced its file by hand."""
    path = folder / MODEL_FILE
    if not path.exists():
        path = folder / TRACED_FOLDER / "variables" / "variables.index"
    with on_disk(path) as local, local.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class RunFolder:
    """The paths of a run. `open` it to read or change its record."""

    def __init__(self, path: Location | str) -> None:
        self.path = locate(path)
        self.config = self.path / "config.yaml"
        self.data = self.path / "data"
        self.rejected = self.path / "rejected.jsonl"
        self.model = self.path / "model"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.json"
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"
        self.export = self.path / "export"
        self._record = self.path / "run.json"
        self._lock = self.path / ".lock"
        self._check_lock: Callable[[], None] = lambda: None

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["RunFolder"]:
        """Holds the folder against every other command."""
        if self._record.exists():
            self.record()
        elif not create:
            raise NormDNNError(
                f"{self.path} is not a run folder. Make one with normdnn preprocess."
            )
        elif not isinstance(self.path, StorePath) and re.search(
            r"\[.+\]", str(self.path.absolute())
        ):
            raise NormDNNError(
                f"TensorFlow reads the brackets in {self.path.absolute()} as a pattern, and could "
                "not load a model from there. Choose another --out."
            )
        elif self.path.exists() and not self._is_unused():
            raise NormDNNError(
                f"{self.path} is not empty and is not a run folder. Choose another --out."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self._lock, wait=False) as self._check_lock:
            if not self._record.exists():
                self._write({"normdnn_format": FORMAT_VERSION, "settings": {}, "stages": {}})
            yield self

    def record(self) -> dict[str, Any]:
        """`run.json`: the settings that the user stated, and an entry for each finished stage."""
        try:
            record = json.loads(self._record.read_bytes())
            newer = record["normdnn_format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            raise NormDNNError(f"{self._record} is not the record of a normdnn run.") from None
        if newer:
            raise NormDNNError(
                f"{self.path} was written by a newer normdnn-keras. Upgrade to open it."
            )
        return record

    def finished(self, stage: Stage) -> dict[str, Any] | None:
        """The stage's entry, if it is finished."""
        return self.record()["stages"].get(stage) if (self.path / stage).is_dir() else None

    def require(self, stage: Stage) -> dict[str, Any]:
        """The entry of a stage that has to be finished."""
        entry = self.finished(stage)
        if entry is None:
            command = {"data": "preprocess", "model": "train"}[stage]
            raise NormDNNError(f"{self.path} has no finished {stage}. Run normdnn {command} first.")
        return entry

    def state(self, settings: dict[str, Any]) -> None:
        """Keeps the stated settings for the commands that follow."""
        self._write(self.record() | {"settings": settings})

    @contextmanager
    def building(self, stage: Stage, entry: dict[str, Any]) -> Iterator[Location]:
        """An empty folder that replaces the stage, and what came of it, if nothing goes wrong."""
        partial = self.path / f".partial.{stage}"
        remove(partial)
        if isinstance(self.path, StorePath) and stage not in self.record()["stages"]:
            # There is nothing to lose, and a store would have to copy it all.
            remove(partial := self.path / stage)
        partial.mkdir()
        try:
            yield partial
            record = self.record()
            outdated = ("data", "model") if stage == "data" else ("model",)
            record["stages"] = {k: v for k, v in record["stages"].items() if k not in outdated}
            self.metrics.unlink(missing_ok=True)
            self.report.unlink(missing_ok=True)
            remove(self.tensorboard)
            self._write(record)
            for place in {self.path / name for name in outdated} - {partial}:
                remove(place)
            if partial != self.path / stage:
                move(partial, self.path / stage)
        except BaseException:
            self._check_lock()
            remove(partial)
            raise
        packages = {"python": platform.python_version()} | {
            name: version(name) for name in _PACKAGES
        }
        record["stages"][stage] = entry | {"packages": packages}
        self._write(record | {"normdnn_format": FORMAT_VERSION})

    def _is_unused(self) -> bool:
        own = {self._lock.name, f".partial.{self._record.name}"}
        return self.path.is_dir() and all(entry.name in own for entry in entries(self.path))

    def _write(self, record: dict[str, Any]) -> None:
        self._check_lock()
        write_text(self._record, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
