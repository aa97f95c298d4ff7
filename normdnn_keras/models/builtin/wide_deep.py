"""Wide&Deep (Cheng and others, 2016)."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(
    options.Deep,
    paper=(
        recipes.NFM_MODEL | {"hidden": [1024, 512, 256], "dropout": 0.2},
        recipes.NFM_DEEP_TRAIN,
    ),
)
def wide_deep(net: Network) -> Terms:
    """LR plus a DNN. The wide part has no hand-made crosses."""
    return [net.linear(), net.deep(net.embed())]
