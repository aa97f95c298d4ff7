"""The field-aware factorization machine (Juan and others, 2016)."""

from normdnn_keras import layers
from normdnn_keras.layers.pairs import check_entries
from normdnn_keras.models import options
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Embedded):
    embedding_dim: options.Dimension = 4


@built_in(
    Options,
    paper=(
        {"embedding_dim": 4},
        {"optimizer": "adagrad", "learning_rate": 0.02, "epochs": 15, "monitor": "loss"},
    ),
)
def ffm(net: Network) -> Terms:
    """An FM in which each id has one vector for every other field."""
    check_entries(len(net.fields))
    vectors = net.per_field(net.embed(width=len(net.fields) * net.width))
    return [net.linear(), layers.FieldAwareInteraction(name="field_aware")(vectors)]
