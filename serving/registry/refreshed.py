"""Export versions that differ from another only in their statistics, histories and side tables."""

import json

from normdnn_keras.pipelines.dataset import DataFolder
from normdnn_keras.serving.registry.exports import EXTRAS, read_record
from normdnn_keras.serving.registry.versions import MANIFEST, add_version, list_versions
from normdnn_keras.storage.files import copy, files_in, retire, staging
from normdnn_keras.storage.paths import Location

_KEPT = 3


def with_refreshed(version: Location, data: DataFolder) -> Location:
    """The version, or a new one beside it that has the statistics of the run's last refresh."""
    state, record = data.last_refresh(), read_record(version, "export.json")
    if state is None or record.get("refreshed") == state.name:
        return version
    base = version.parent
    with staging(base / ".partial") as partial:
        copy(version, partial)
        for asset in (state / name for name in files_in(state) if name.endswith(".bin")):
            for old in (partial / "assets").glob(f"{asset.name}*"):
                copy(asset, old)
        (partial / EXTRAS / "export.json").write_text(
            json.dumps(record | {"refreshed": state.name}, indent=1)
        )
        version = add_version(partial, base)
    refreshed = [
        p for p in list_versions(base).values() if "refreshed" in read_record(p, "export.json")
    ]
    for path in refreshed[_KEPT:]:
        retire(path, MANIFEST, ".partial")
    return version
