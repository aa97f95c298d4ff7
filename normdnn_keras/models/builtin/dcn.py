"""The deep and cross network (Wang and others, 2017)."""

from normdnn_keras import layers
from normdnn_keras.models import options
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    cross_layers: options.Depth = 3


@built_in(
    Options,
    paper=(
        {"embedding_dim": 39, "hidden": [1024, 1024], "mlp_norm": "batch", "cross_layers": 6},
        {"batch_size": 512, "clip_norm": 100.0, "monitor": "loss"},
    ),
)
def dcn(net: Network) -> Terms:
    """A cross network with one weight vector a layer, beside an MLP."""
    x = net.flat(net.per_field(net.embed()))
    cross = layers.CrossNetwork(net.config.cross_layers, name="cross")(x)
    return [net.project(cross, "cross_output"), net.project(net.mlp(x))]
