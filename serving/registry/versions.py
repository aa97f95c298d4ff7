"""The versions in an export folder, as TF Serving sees them."""

from pathlib import Path

from normdnn_keras.errors import NormDNNError


def list_versions(export: Path) -> dict[int, Path]:
    """The folders with integer names, newest first."""
    folders = [path for path in export.glob("*/") if path.name.isascii() and path.name.isdigit()]
    return dict(sorted(((int(path.name), path) for path in folders), reverse=True))


def require_versions(export: Path) -> dict[int, Path]:
    """As `list_versions`, for a folder that a user named."""
    if versions := list_versions(export):
        return versions
    if (export / "saved_model.pb").exists():
        remedy = f"It is one version: give the folder above it, {export.absolute().parent}."
    elif list_versions(export / "export"):
        remedy = f"Give {export / 'export'}."
    else:
        remedy = "Give the export folder of a finished run."
    raise NormDNNError(f"{export} holds no model versions. {remedy}")
