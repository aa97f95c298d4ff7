"""The neural factorization machine (He and Chua, 2017)."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in

_PAPER = {"hidden": [128], "mlp_norm": "batch", "dropout": 0.2}


class Options(options.Deep):
    needs_hidden = False

    embedding_dim: options.Dimension = 64
    hidden: options.Widths = (64,)
    mlp_norm: options.Norm = "batch"
    pooling_norm: options.Norm = "batch"
    pooling_dropout: options.Rate = 0.0


@built_in(
    Options,
    paper=(
        recipes.NFM_MODEL | _PAPER | {"pooling_norm": "batch", "pooling_dropout": 0.5},
        recipes.NFM_TRAIN,
    ),
)
def nfm(net: Network) -> Terms:
    """LR plus an MLP on the bi-interaction pooling. With no hidden layer it starts as an FM."""
    x = net.mlp(net.bi_interaction(net.embed()))
    initializer = "glorot_uniform" if net.config.hidden else "ones"
    return [net.linear(), net.project(x, kernel_initializer=initializer)]
