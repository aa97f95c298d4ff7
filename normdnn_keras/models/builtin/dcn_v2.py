"""DCNv2 (Wang and others, 2021)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    cross_layers: options.Depth = 3
    structure: options.Structure = "parallel"


@built_in(
    Options,
    paper=(
        {"embedding_dim": 39, "hidden": [768, 768], "cross_layers": 2, "structure": "stacked"},
        {"batch_size": 512, "learning_rate": 3e-4, "clip_norm": 10.0}
        | {"monitor": "loss", "average_epochs": 0.125},
    ),
    bars=(
        recipes.BARS_MODEL | {"dropout": 0.4, "cross_layers": 4, "structure": "parallel"},
        recipes.BARS_TRAIN,
    ),
)
def dcn_v2(net: Network) -> Terms:
    """A cross network with one weight matrix a layer, beside an MLP or under it."""
    x = net.flat(net.per_field(net.embed()))
    cross = layers.CrossNetwork(net.config.cross_layers, matrix=True, name="cross")(x)
    if net.config.structure == "stacked":
        return [net.project(net.mlp(cross))]
    return [net.project(cross, "cross_output"), net.project(net.mlp(x))]
