"""Configuration files for TF Serving."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from google.protobuf import text_format
from pydantic import Field

from normdnn_keras.config.base import Settings
from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving import protos
from normdnn_keras.storage.files import write_text

METRICS_PATH = "/monitoring/prometheus/metrics"


class Batching(Settings):
    """The server's own batching, under TF Serving's names. It refuses `rank` requests.

    Attributes:
        max_batch_size: The rows of a batch, and so the most that a request may have.
        num_batch_threads: One for each core, if not set.
    """

    max_batch_size: int = Field(default=1024, ge=1, lt=2**31)
    batch_timeout_micros: int = Field(default=0, ge=0, lt=2**31)
    max_enqueued_batches: int = Field(default=100, ge=1, lt=2**31)
    num_batch_threads: int | None = Field(default=None, ge=1, le=4096)


def check_name(name: str) -> None:
    """A model's name is part of URLs and paths."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise NormDNNError(f"The name {name!r} must be letters and digits, with _ . or - inside.")


def model_config(
    base_path: PurePath | str,
    name: str = "ctr",
    *,
    versions: Sequence[int] = (),
    labels: Mapping[str, int] | None = None,
) -> str:
    """A ModelServerConfig that serves the newest version, or else `versions` and the labelled."""
    check_name(name)
    if not (PurePath(base_path).is_absolute() or "://" in str(base_path)):
        raise NormDNNError(f"TF Serving needs an absolute path or a URL, not {base_path}.")
    labels = labels or {}
    config = protos.ModelServerConfig()
    model = config.model_config_list.config.add(
        name=name, base_path=str(base_path), model_platform="tensorflow"
    )
    for label, version in labels.items():
        check_name(label)
        model.version_labels[label] = version
    if served := sorted({*versions, *labels.values()}):
        model.model_version_policy.specific.versions.extend(served)
    return text_format.MessageToString(config)


# tensorflow-serving-api ships neither BatchingParameters nor MonitoringConfig, so these two are
# written as text. They hold only validated numbers.
def batching_config(batching: Batching) -> str:
    """A BatchingParameters message."""
    values = batching.model_dump(exclude_none=True)
    return "".join(f"{key} {{ value: {value} }}\n" for key, value in values.items())


def monitoring_config() -> str:
    """A MonitoringConfig that puts Prometheus metrics on the REST port."""
    return f'prometheus_config {{\n  enable: true\n  path: "{METRICS_PATH}"\n}}\n'


def write_configs(
    folder: Path | str,
    base_path: PurePath | str,
    name: str = "ctr",
    *,
    versions: Sequence[int] = (),
    labels: Mapping[str, int] | None = None,
    batching: Batching | None = None,
    mounted_at: PurePath | str | None = None,
) -> list[str]:
    """Writes the files, and returns the server's flags for them.

    Args:
        base_path: The export folder, as the server sees it.
        mounted_at: `folder` as the server sees it, if it runs in a container.
    """
    folder = Path(folder).absolute()
    files = {
        "model_config_file": (
            "models.config",
            model_config(base_path, name, versions=versions, labels=labels),
        ),
        "monitoring_config_file": ("monitoring.config", monitoring_config()),
    }
    # With no load thread, the retries of a broken version hold up its correction for minutes.
    flags = ["--num_load_threads=2", "--enable_profiler=false"]
    # By default a request is refused, not queued, when about four for each core are in flight.
    flags.append("--grpc_max_threads=512")
    if labels:
        flags.append("--allow_version_labels_for_unavailable_models=true")
    if batching:
        files["batching_parameters_file"] = ("batching.config", batching_config(batching))
        flags.append("--enable_batching=true")
    folder.mkdir(parents=True, exist_ok=True)
    for flag, (file, text) in files.items():
        write_text(folder / file, text)
        flags.append(f"--{flag}={PurePath(mounted_at or folder, file)}")
    return flags
