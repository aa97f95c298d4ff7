"""The factorization machine (Rendle, 2010)."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Embedded):
    pooling_norm: options.Norm = "none"
    pooling_dropout: options.Rate = 0.0


@built_in(Options, paper=(recipes.NFM_MODEL | {"pooling_dropout": 0.5}, recipes.NFM_TRAIN))
def fm(net: Network) -> Terms:
    """LR plus the sum of `<v_i, v_j> x_i x_j`."""
    return [net.linear(), net.bi_interaction(net.embed())]
