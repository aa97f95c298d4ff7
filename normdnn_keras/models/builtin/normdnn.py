"""NormDNN (Wang, She, Zhang and Zhang, 2020)."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in

_NORMS = {"numeric_norm": "variance_only", "categorical_norm": "batch", "mlp_norm": "variance_only"}
_DEFAULT = {"embedding_dim": None, "embedding_std": 0.001, "epsilon": 0.1, "hidden": [256, 128]}


class Options(options.Deep):
    numeric_norm: options.Norm = "variance_only"
    categorical_norm: options.Norm = "batch"
    mlp_norm: options.Norm = "variance_only"


@built_in(
    Options,
    default=(_DEFAULT, {"table_prior": 1000}),
    paper=(_NORMS, recipes.NORMDNN_TRAIN),
    bars=(recipes.BARS_MODEL | _NORMS, recipes.BARS_TRAIN),
)
def normdnn(net: Network) -> Terms:
    """A DNN with VO-LN on numbers, BatchNorm on categories and VO-LN before each ReLU."""
    return net.shared_bottom(net.embed())
