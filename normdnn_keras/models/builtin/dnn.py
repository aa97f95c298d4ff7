"""The plain deep network."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(
    options.Deep, paper=({}, recipes.NORMDNN_TRAIN), bars=(recipes.BARS_MODEL, recipes.BARS_TRAIN)
)
def dnn(net: Network) -> Terms:
    """An MLP on the fields' concatenated vectors."""
    return net.shared_bottom(net.embed())
