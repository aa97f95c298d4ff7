"""The versions in an export folder, as TF Serving sees them."""

import time
from collections.abc import Iterable
from pathlib import Path

from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.files import entries, is_whole, move, numbered, remove
from normdnn_keras.storage.paths import Location

MANIFEST = "saved_model.pb"
"""No server loads a version without it."""


def list_versions(export: Location) -> dict[int, Location]:
    """The whole folders with integer names, newest first."""
    return numbered(export, MANIFEST)


def require_versions(export: Location) -> dict[int, Location]:
    """As `list_versions`, for a folder that a user named."""
    if versions := list_versions(export):
        return versions
    if (export / MANIFEST).exists():
        remedy = f"It is one version: give the folder above it, {export.absolute().parent}."
    elif list_versions(export / "export"):
        remedy = f"Give {export / 'export'}."
    else:
        remedy = "Give the export folder of a finished run."
    raise NormDNNError(f"{export} holds no model versions. {remedy}")


def newest(given: Location) -> Location:
    """The version itself, or the newest in a folder of them."""
    return given if (given / MANIFEST).exists() else next(iter(require_versions(given).values()))


def next_number(used: Iterable[int]) -> int:
    """The time in seconds, so that later runs' exports follow earlier ones' in a serving folder."""
    return max(int(time.time()), max(used, default=0) + 1)


def add_version(built: Path, export: Location) -> Location:
    """Moves a version into a run's export folder, and clears any that a killed command left."""
    for path in entries(export):
        if path.name.isdigit() and not is_whole(path, MANIFEST):
            remove(path)
    move(built, version := export / str(next_number(list_versions(export))), MANIFEST)
    return version
