"""Which machines train: this one alone, or the cluster that `TF_CONFIG` describes."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from normdnn_keras import gpus
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from normdnn_keras.training import Custom
    from normdnn_keras.training.cluster.spec import Cluster


class Machines:
    """Make it before TensorFlow's first operation."""

    def __init__(self) -> None:
        gpus.load_cuda()
        self.cluster: Cluster | None = None
        if os.environ.get("TF_CONFIG"):
            from normdnn_keras.training.cluster import spec

            self.cluster = spec.Cluster.from_environment()

    @property
    def follows(self) -> bool:
        """Whether another process does the command's work, and this one only helps it to train."""
        return self.cluster is not None and not self.cluster.leads

    def follow(self, run: Location | str, custom: "Custom") -> None:
        from normdnn_keras.training.cluster.roles import follow

        assert self.cluster is not None
        follow(self.cluster, RunFolder(run), custom)

    def leading(self) -> AbstractContextManager[None]:
        """The other processes end with this block."""
        if self.cluster is None:
            return nullcontext()
        from normdnn_keras.training.cluster.roles import leading

        return leading(self.cluster)
