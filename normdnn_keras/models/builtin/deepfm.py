"""DeepFM (Guo and others, 2017)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(
    options.Deep, paper=({}, recipes.NORMDNN_TRAIN), bars=(recipes.BARS_MODEL, recipes.BARS_TRAIN)
)
def deepfm(net: Network) -> Terms:
    """An FM plus a DNN on the same embeddings. The FM reads them before normalization."""
    vectors = net.embed()
    return [net.linear(), layers.BiInteraction(name="pooling")(vectors), net.deep(vectors)]
