"""FNN (Zhang, Du and Wang, 2016)."""

from normdnn_keras.models import options
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(
    options.Deep,
    default=({}, {"pretrain_fm": True}),
    paper=({"hidden": [200, 300, 100], "activation": "tanh"}, {"pretrain_fm": True}),
)
def fnn(net: Network) -> Terms:
    """A DNN whose recipes start it from a trained FM's embeddings."""
    return [net.deep(net.embed())]
