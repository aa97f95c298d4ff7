"""An export, scored in this process."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.coverage import Known
from normdnn_keras.serving import protos, tensors
from normdnn_keras.serving.inputs import (
    KNOWN,
    SCHEMA,
    SCHEMA_INPUTS,
    Data,
    ModelInputs,
    Output,
    Request,
    read_known,
)
from normdnn_keras.serving.registry.versions import newest
from normdnn_keras.serving.session import ModelSession, describe
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location, locate


class LocalModel:
    """The client's `predict`, `rank` and `schema` without a server. Threads may share one.

    Args:
        export: `RUN/export`, whose newest version is loaded, or one version's folder.
        max_rows: The rows that pass through the graph at once.
        gpu: Whether the network runs on a GPU.

    Attributes:
        folder: The version's folder.
    """

    def __init__(self, export: Location | str, *, max_rows: int = 4096, gpu: bool = False) -> None:
        if max_rows < 1:
            raise NormDNNError(f"max_rows must be at least 1, not {max_rows}.")
        self.folder = newest(locate(export))
        self._max_rows = max_rows
        with on_disk(self.folder) as folder:
            self._session = ModelSession(folder, gpu=gpu)
        signatures = self._session.signatures
        schema = self._run(SCHEMA, SCHEMA_INPUTS, SCHEMA)[0] if SCHEMA in signatures else None
        self._inputs = ModelInputs(signatures, schema)

    def schema(self) -> DataConfig:
        """The columns that the model reads, with their roles."""
        return self._inputs.config

    def predict(self, data: Data, output: Output = None) -> np.ndarray:
        """One score for each row, in order. With a list of labels, a column for each."""
        return self.score(self._inputs.predict(data, output))

    def rank(self, context: Data, candidates: Data, output: Output = None) -> np.ndarray:
        """One score for each candidate, in the candidates' order."""
        return self.score(self._inputs.rank(context, candidates, output))

    def ids(self, data: Data) -> np.ndarray:
        """Each row's ids, as the network gets them."""
        return self.score(self._inputs.ids(data))

    def known(self) -> dict[str, Known]:
        """The columns that the model knew well, if its export records them."""
        if not self._inputs.tells_known:
            return {}
        return read_known(self._run(KNOWN, SCHEMA_INPUTS, KNOWN)[0])

    def score(self, request: Request) -> np.ndarray:
        """The output for inputs that go to the graph as they are."""

        def score(part: dict[str, pa.Array]) -> np.ndarray:
            return self._run(request.signature, part, request.output, request.rows > self._max_rows)

        parts = request.split(self._max_rows)
        if request.rows <= self._max_rows:
            return request.join([score(part) for part in parts])
        # String ops use one core each, so only several parts at once keep every core busy.
        with ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)) as pool:
            return request.join(list(pool.map(score, parts)))

    def _run(
        self,
        signature: str,
        inputs: dict[str, pa.Array],
        output: str | tuple[str, ...],
        alone: bool = False,
    ) -> np.ndarray:
        feeds = {name: tensors.write(protos.TensorProto(), array) for name, array in inputs.items()}
        try:
            found = self._session.run(signature, feeds, tensors.names_in(output), alone=alone)
        except tf.errors.OpError as error:
            raise NormDNNError(f"The model refused the rows: {describe(error)}") from None
        return tensors.chosen(output, found.__getitem__)
