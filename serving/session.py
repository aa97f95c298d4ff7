"""A SavedModel in TensorFlow's graph runtime, loaded and run as TF Serving does it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import config_pb2, saved_model_pb2

from normdnn_keras.errors import NormDNNError
from normdnn_keras.gpus import load_cuda

_INIT_OP = "__saved_model_init_op"
_ON_THIS_THREAD = config_pb2.RunOptions(inter_op_thread_pool=-1)


class ModelSession:
    """One version in memory. `run` may be called from several threads.

    A session loads several times faster than `tf.saved_model.load`, and gives all its memory back.
    Inputs enter as serialized TensorProtos and are parsed in the graph, so their strings never
    become Python objects.

    Attributes:
        signatures: The SignatureDefs by name.
    """

    def __init__(self, folder: Path, *, gpu: bool = False) -> None:
        if gpu:
            require_gpu()
        try:
            self._load(folder, gpu)
        except (OSError, DecodeError, ValueError, KeyError, tf.errors.OpError) as error:
            raise NormDNNError(
                f"{folder} is not a complete SavedModel: {describe(error)}. Export it again."
            ) from None

    def _load(self, folder: Path, gpu: bool) -> None:
        saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        tagged = [graph for graph in saved.meta_graphs if "serve" in graph.meta_info_def.tags]
        if not tagged:
            raise ValueError("it has no graph tagged 'serve'")
        meta = tagged[0]
        # Copies, because a part of a message keeps all of it in memory.
        self.signatures: dict[str, Any] = {
            name: type(signature).FromString(signature.SerializeToString())
            for name, signature in meta.signature_def.items()
        }
        dtypes = {
            info.name: info.dtype
            for signature in self.signatures.values()
            for info in signature.inputs.values()
            if info.name
        }
        self._slots = {name: slot for slot, name in enumerate(dtypes)}

        with tf.Graph().as_default() as graph:
            # One feed for all inputs: each costs more in Python than parsing a small tensor.
            with tf.device("/CPU:0"):
                self._feed = tf.raw_ops.Placeholder(dtype=tf.string, shape=[len(dtypes)])
                parsed = {
                    name: tf.io.parse_tensor(proto, dtypes[name], name="request/parse")
                    for name, proto in zip(dtypes, tf.unstack(self._feed), strict=True)
                }
            tf.graph_util.import_graph_def(meta.graph_def, input_map=parsed, name="model")
        config = config_pb2.ConfigProto(
            allow_soft_placement=True,
            device_count={} if gpu else {"GPU": 0},
            gpu_options={"allow_growth": True},
        )
        self._session = tf.compat.v1.Session(graph=graph, config=config)

        assets = {
            f"model/{asset.tensor_info.name}": str(folder / "assets" / asset.filename)
            for asset in meta.asset_file_def
        }
        if restore := meta.saver_def.restore_op_name:
            weights = str(folder / "variables" / "variables")
            feeds = assets | {f"model/{meta.saver_def.filename_tensor_name}": weights}
            self._session.run(f"model/{restore}", feeds)
        if _INIT_OP in self.signatures:
            self._session.run(f"model/{self.signatures[_INIT_OP].outputs[_INIT_OP].name}", assets)

    def run(
        self,
        signature: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        *,
        alone: bool = False,
    ) -> dict[str, np.ndarray]:
        """Runs a signature on a TensorProto for each of its inputs.

        Args:
            alone: Run the ops one by one on this thread, because others keep the cores busy.

        Raises:
            tf.errors.OpError: If the graph refuses the inputs.
        """
        definition = self.signatures[signature]
        feed = np.full(len(self._slots), b"", object)
        for name, tensor in inputs.items():
            feed[self._slots[definition.inputs[name].name]] = tensor.SerializeToString()
        fetches = [f"model/{definition.outputs[name].name}" for name in outputs]
        results = self._session.run(fetches, {self._feed: feed}, _ON_THIS_THREAD if alone else None)
        return {
            name: np.asarray(result, object if isinstance(result, bytes) else None)
            for name, result in zip(outputs, results, strict=True)
        }


def require_gpu() -> None:
    """Refuses to go on without a GPU, where TensorFlow would quietly use the CPU."""
    load_cuda()
    if not tf.config.list_physical_devices("GPU"):
        raise NormDNNError("TensorFlow sees no GPU. Install normdnn-keras[gpu], or use the CPU.")


def describe(error: Exception) -> str:
    """An error's own message, without the Python stack that a session adds to the graph's."""
    if isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    message = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return message.partition("\n\t [[")[0].strip()
