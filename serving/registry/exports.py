"""Finding the export that a user means, and what it records of itself."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field, Schema
from normdnn_keras.pipelines.dataset import tasks_of
from normdnn_keras.serving.registry.versions import list_versions, newest
from normdnn_keras.storage.paths import Location, locate
from normdnn_keras.storage.run_folder import RunFolder, export_key, fingerprint, model_digest

EXTRAS = "assets.extra"


@dataclass(frozen=True)
class Export:
    """One version's folder, and the run that holds its training data, if that is known."""

    folder: Location
    run: RunFolder | None = None

    @classmethod
    def find(cls, given: Location | str) -> "Export":
        """From a run, a folder of versions, whose newest is taken, or one version."""
        path = locate(given)
        if (path / "run.json").exists():
            run = RunFolder(path)
            run.require("model")
            found = cls(next(iter(list_versions(run.export).values()), run.export), run)
            if not found._is_current():
                raise NormDNNError(
                    f"{path} has no export of its current model. Run normdnn export first."
                )
            return found
        path = newest(path)
        found = cls(path, RunFolder(path.resolve().parent.parent))
        if not found.record:
            raise NormDNNError(
                f"{path} is not an export of normdnn: it has no {EXTRAS}/export.json."
            )
        return found if found._is_current() else cls(path)

    @classmethod
    def served(cls, version: Location) -> "Export":
        """A version in a serving folder, with its run if that still holds the same model."""
        name = run_of(version)
        found = cls(version, RunFolder(name) if name else None)
        return found if found._is_current() else cls(version)

    def unrefreshed(self) -> "Export":
        """The same model with the statistics of its training, if its run still has that version."""
        versions = list_versions(self.run.export).values() if self.run and self.refreshed else ()
        others = (Export(folder, self.run) for folder in versions)
        return next((x for x in others if x.identity == self.identity and not x.refreshed), self)

    @property
    def refreshed(self) -> int:
        """Grows with each refresh of the statistics, from 0."""
        return int(self.record.get("refreshed", 0))

    @cached_property
    def record(self) -> dict[str, Any]:
        """`export.json`, which a model from elsewhere lacks."""
        return read_record(self.folder, "export.json")

    @cached_property
    def schema(self) -> DataConfig:
        return DataConfig.model_validate(read_record(self.folder, "schema.json"))

    @property
    def fields(self) -> Schema:
        tasks = tasks_of(self.schema, self.record["loss"])
        return Schema((Field(**field) for field in self.record["fields"]), tasks)

    @cached_property
    def identity(self) -> str:
        """The same for every copy and refresh of the model. The index holds its checksums."""
        index = self.folder / "variables" / "variables.index"
        return fingerprint(
            self.record.get("key"),
            self.record.get("model_digest"),
            index.read_bytes().hex() if index.exists() else "",
        )

    def inputs(self, split: str) -> list[dict[str, str]]:
        """The names and fingerprints of the sources that the run was given for a split."""
        return self.run.require("data")["inputs"].get(split, []) if self.run else []

    def _is_current(self) -> bool:
        """Whether the version was made from the model that its run now holds."""
        if not (self.run and (self.run.path / "run.json").exists() and self.record):
            return False
        model = self.run.finished("model")
        if model is None or self.record["key"] != export_key(model, self.record["settings"]):
            return False
        return self.record.get("model_digest") in (None, model_digest(self.run.model))


def run_of(version: Location) -> str:
    """The run that a version in a serving folder came from, or nothing."""
    path = version / EXTRAS / "run.txt"
    return os.fsdecode(path.read_bytes().removesuffix(b"\n")) if path.exists() else ""


def read_record(version: Location, name: str) -> dict[str, Any]:
    """A JSON file among a version's extras, or nothing if it is not there."""
    path = version / EXTRAS / name
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise NormDNNError(f"{path} is damaged. Copy or export the version again.") from None
