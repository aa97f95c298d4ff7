"""The third-order factorization machine (Blondel and others, 2016)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Embedded):
    pooling_dropout: options.Rate = 0.0


@built_in(Options, paper=(recipes.NFM_MODEL | {"pooling_dropout": 0.5}, recipes.NFM_TRAIN))
def hofm(net: Network) -> Terms:
    """FM plus a term for every triple, from a second table."""
    third = net.per_entry(net.embed("triples"), "triples_norm")
    triples = layers.TriInteraction(name="triples_pooling")(third)
    triples = net.dropout(triples, net.config.pooling_dropout, "triples_dropout")
    return [net.linear(), net.bi_interaction(net.embed()), triples]
