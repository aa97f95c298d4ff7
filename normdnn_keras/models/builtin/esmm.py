"""The entire space multi-task model (Ma and others, 2018)."""

from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


@built_in(options.Normed, default=recipes.NORMED)
def esmm(net: Network) -> Terms:
    """An MLP for each label, on shared embeddings. A purchase's learns its rate given a click."""
    first, *rest = net.config.hidden
    parts = net.branches(net.flat(net.per_field(net.embed())), [first] * len(net.tasks), "first")
    return net.towers([net.activate(x, f"first_{i}") for i, x in enumerate(parts)], rest)
