"""The Behavior Sequence Transformer (Chen and others, 2019)."""

from pydantic import Field

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Normed):
    heads: options.Depth = 2
    events: int = Field(50, ge=1, le=1000)


@built_in(Options, default=recipes.NORMED)
def bst(net: Network) -> Terms:
    """A DNN whose histories pass through a Transformer block, together with the candidate."""
    pooling = layers.BehaviourTransformer(net.config.heads, net.config.events)
    return net.shared_bottom(net.embed(pooling=pooling))
