"""DIN (Zhou and others, 2018)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Normed):
    attention_hidden: options.SomeWidths = (80, 40)


@built_in(Options, default=recipes.NORMED)
def din(net: Network) -> Terms:
    """A DNN whose histories are weighed, event by event, by an MLP that sees the candidate."""
    return net.shared_bottom(net.embed(pooling=layers.ActivationUnit(net.config.attention_hidden)))
