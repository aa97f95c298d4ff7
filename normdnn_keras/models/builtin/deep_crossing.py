"""Deep Crossing (Shan and others, 2016)."""

import keras

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    hidden: options.Widths = (256, 256)


@built_in(
    Options,
    paper=(
        recipes.NFM_MODEL | {"hidden": [512, 512, 256, 128, 64], "dropout": 0.2},
        recipes.NFM_DEEP_TRAIN,
    ),
)
def deep_crossing(net: Network) -> Terms:
    """Residual units `relu(x + W_2 relu(W_1 x))`, one for each width in `hidden`."""
    x = net.flat(net.per_field(net.embed()))
    for depth, width in enumerate(net.config.hidden):
        name = f"unit_{depth}"
        inner = net.activate(keras.layers.Dense(width, name=name)(x), name)
        inner = keras.layers.Dense(x.shape[1], name=f"{name}_back")(inner)
        x = keras.layers.Add(name=f"{name}_sum")([x, inner])
        x = keras.layers.Activation(net.config.activation, name=f"{name}_output")(x)
    return [net.project(x)]
