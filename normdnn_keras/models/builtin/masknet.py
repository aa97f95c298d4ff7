"""MaskNet (Wang, She and Zhang, 2021)."""

import math

import keras
from pydantic import Field

from normdnn_keras.layers.base import Tensor
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in

_NORMS = {"numeric_norm": "layer", "categorical_norm": "layer", "mlp_norm": "layer"}


class Options(options.Deep):
    numeric_norm: options.Norm = "layer"
    categorical_norm: options.Norm = "layer"
    mlp_norm: options.Norm = "layer"
    mask_ratio: float = Field(1.0, gt=0, le=16)
    structure: options.Structure = "stacked"


@built_in(
    Options,
    paper=(
        _NORMS | {"mask_ratio": 2.0, "structure": "stacked"},
        recipes.NORMDNN_TRAIN | {"batch_size": 1024},
    ),
)
def masknet(net: Network) -> Terms:
    """Blocks `relu(LN(W (mask * x)))`, whose masks are computed from the raw embeddings.

    Stacked blocks feed each other. Parallel ones each read the embeddings, and feed one more layer.
    """
    vectors = net.summed(net.embed())
    guide, x = net.flat(vectors, "guide"), net.flat(net.per_field(vectors))

    def block(x: Tensor, depth: int, width: int) -> Tensor:
        name = f"block_{depth}"
        units = math.ceil(net.config.mask_ratio * x.shape[1])
        mask = keras.layers.Dense(units, "relu", name=f"{name}_aggregation")(guide)
        # A mask that starts at 1 passes its input on, however small the embeddings are.
        mask = keras.layers.Dense(x.shape[1], bias_initializer="ones", name=f"{name}_mask")(mask)
        masked = keras.layers.Multiply(name=f"{name}_masked")([mask, x])
        return net.activate(keras.layers.Dense(width, name=name)(masked), name)

    hidden = net.config.hidden
    if net.config.structure == "stacked":
        for depth, width in enumerate(hidden):
            x = block(x, depth, width)
    else:
        blocks = [block(x, depth, width) for depth, width in enumerate(hidden)]
        x = net.mlp(keras.layers.Concatenate(name="blocks")(blocks), hidden[-1:])
    return [net.project(x)]
