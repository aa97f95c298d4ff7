"""Export versions that differ from another only in their statistics, histories and side tables."""

import json
import shutil
import time
from pathlib import Path

from normdnn_keras.pipelines.dataset import DataFolder
from normdnn_keras.serving.registry.exports import EXTRAS, read_record
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.storage.files import remove

_KEPT = 3


def with_refreshed(version: Path, data: DataFolder) -> Path:
    """The version, or a new one beside it that has the statistics of the run's last refresh."""
    state, record = (
        next(iter(list_versions(data.refreshed).values()), None),
        read_record(version, "export.json"),
    )
    if state is None or record.get("refreshed") == state.name:
        return version
    base, partial = version.parent, version.with_name(".partial")
    remove(partial)
    try:
        shutil.copytree(version, partial)
        for asset in state.rglob("*.bin"):
            for old in (partial / "assets").glob(f"{asset.name}*"):
                shutil.copyfile(asset, old)
        (partial / EXTRAS / "export.json").write_text(
            json.dumps(record | {"refreshed": state.name}, indent=1)
        )
        version = partial.rename(base / str(max(int(time.time()), max(list_versions(base)) + 1)))
    finally:
        remove(partial)
    refreshed = [
        p for p in list_versions(base).values() if "refreshed" in read_record(p, "export.json")
    ]
    for path in refreshed[_KEPT:]:
        remove(path.rename(partial))
    return version
