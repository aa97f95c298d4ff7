"""What a trained model's embeddings and pre-activations look like."""

import keras
import numpy as np

from normdnn_keras.layers import FieldEmbedding, FieldNorm
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.study.results import Distribution

_ROWS = 2048
_BINS = 80


def distributions(model: keras.Model, data: EncodedData) -> dict[str, Distribution]:
    """On the first validation rows: the vectors that the network reads, and each ReLU's input."""
    if not getattr(model, "inputs", None):
        return {}
    vectors = [
        x.output
        for x in model.layers
        if isinstance(x, FieldEmbedding | FieldNorm) and x.output.shape[2] > 1
    ]
    tensors = {"embeddings": vectors[-1]} if vectors else {}
    for layer in model.layers:
        if isinstance(layer, keras.layers.Activation | keras.layers.ReLU):
            tensors[layer.name.removesuffix("_activation")] = layer.input
    if not tensors:
        return {}
    probe = keras.Model(model.input, list(tensors.values()))
    outputs = probe(data.fields.inputs(next(data.batches("valid", _ROWS))), training=False)
    return {
        name: _summarize(np.asarray(x, "float64"))
        for name, x in zip(tensors, keras.tree.flatten(outputs), strict=True)
    }


def _summarize(x: np.ndarray) -> Distribution:
    low, high = np.quantile(x, [0.001, 0.999])
    counts, edges = np.histogram(x, _BINS, (low, high))
    return Distribution(
        mean=x.mean(),
        variance=x.var(axis=-1).mean(),
        negative=(x < 0).mean(),
        edges=edges.tolist(),
        shares=(counts / x.size).tolist(),
    )
