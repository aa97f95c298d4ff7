"""Keeps the newest version that loads in service."""

import contextlib
import gc
import logging
import threading
from pathlib import Path
from typing import Any

from grpc import StatusCode
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.embedded.servable import Servable
from normdnn_keras.serving.registry.versions import list_versions, require_versions
from normdnn_keras.serving.status import ServingError

logger = logging.getLogger(__name__)


class VersionManager:
    """Loads the first version at once.

    A swap is one assignment. Requests in flight hold the old version, which goes with the last.
    """

    def __init__(self, export: Path, name: str, *, gpu: bool) -> None:
        self._export, self._name, self._gpu = export, name, gpu
        self._statuses: dict[int, dict[str, Any]] = {}
        self._broken: dict[int, tuple[object, str]] = {}
        self._current: Servable | None = None
        newest = next(iter(require_versions(export)))
        self._poll()
        if self._current is None:
            raise NormDNNError(f"No version loads. {self._broken[newest][1]}")

    def watch(self, stop: threading.Event, seconds: float) -> None:
        """Looks for other versions until `stop` is set."""
        swapped = False
        while not stop.wait(seconds):
            if swapped:
                # A graph is full of cycles, and an idle server would never collect them.
                gc.collect()
            before = self._current and self._current.version
            with contextlib.suppress(OSError):  # A folder changed while it was read.
                self._poll()
            swapped = before != (self._current and self._current.version)

    def find(self, spec: Any) -> Servable:
        """The version that a ModelSpec asks for."""
        current = self._current
        if not spec.name:
            raise ServingError("The request names no model.")
        if spec.version_label:
            raise ServingError("The embedded server has no version labels. Ask for a version.")
        self._check_name(spec)
        if current is None or (spec.HasField("version") and spec.version.value != current.version):
            raise ServingError(f"Version {spec.version.value} is not served.", StatusCode.NOT_FOUND)
        return current

    def status(self, spec: Any) -> Any:
        """A GetModelStatusResponse: every version that was tried, newest first."""
        self._check_name(spec)
        statuses = [
            {"version": version, "status": {}} | status
            for version, status in sorted(self._statuses.copy().items(), reverse=True)
            if not spec.HasField("version") or spec.version.value == version
        ]
        if not statuses:
            raise ServingError(f"There is no version {spec.version.value}.", StatusCode.NOT_FOUND)
        return GetModelStatusResponse(model_version_status=statuses)

    def _check_name(self, spec: Any) -> None:
        if spec.name != self._name:
            message = f"This server has the model {self._name!r}, not {spec.name!r}."
            raise ServingError(message, StatusCode.NOT_FOUND)

    def _poll(self) -> None:
        for version, found in list_versions(self._export).items():
            folder = self._export / found.name
            if self._current and self._current.version == version:
                return
            # A broken version is tried again when its files change: it may have been half copied.
            files = _fingerprint(folder)
            if version in self._broken and self._broken[version][0] == files:
                continue
            if self._load(version, folder, files):
                return

    def _load(self, version: int, folder: Path, files: object) -> bool:
        self._statuses[version] = {"state": ModelVersionStatus.LOADING}
        try:
            loaded = Servable(self._name, version, folder, gpu=self._gpu)
        except Exception as error:  # Whatever is wrong with it, the old version must go on serving.
            self._broken[version] = files, str(error)
            self._statuses[version] = {
                "state": ModelVersionStatus.END,
                "status": {"error_code": "DATA_LOSS", "error_message": str(error)},
            }
            logger.warning("Skipping version %d: %s", version, str(error))
            return False
        retired, self._current = self._current, loaded
        self._statuses[version] = {"state": ModelVersionStatus.AVAILABLE}
        if retired:
            self._statuses[retired.version] = {"state": ModelVersionStatus.END}
        logger.info("Serving version %d of %s", version, self._name)
        return True


def _fingerprint(folder: Path) -> object:
    stats = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()}
