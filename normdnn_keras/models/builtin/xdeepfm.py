"""xDeepFM (Lian and others, 2018)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    cin: options.SomeWidths = (32, 32)


@built_in(
    Options,
    paper=({"cin": [100, 100]}, recipes.NORMDNN_TRAIN),
    bars=(recipes.BARS_MODEL | {"cin": [64]}, recipes.BARS_TRAIN | {"table_l2": 0.05}),
)
def xdeepfm(net: Network) -> Terms:
    """LR plus a DNN plus a compressed interaction network.

    Like DeepFM's FM part, the latter reads the embeddings before normalization.
    """
    vectors = net.summed(net.embed())
    cin = layers.CompressedInteraction(net.config.cin, name="cin")(vectors)
    return [net.linear(), net.project(cin, "cin_output"), net.deep(vectors)]
