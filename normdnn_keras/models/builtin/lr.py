"""Linear and logistic regression."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(options.Linear, paper=({}, recipes.NFM_TRAIN))
def lr(net: Network) -> Terms:
    """The sum of `w_i x_i`."""
    return [net.linear()]
