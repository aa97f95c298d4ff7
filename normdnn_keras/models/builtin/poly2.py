"""Degree-2 polynomial regression (Chang and others, 2010)."""

import keras
from pydantic import Field

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Linear):
    pair_buckets: int = Field(2**20, ge=1, lt=2**31)


@built_in(Options, paper=({"pair_buckets": 2**22}, recipes.NFM_TRAIN))
def poly2(net: Network) -> Terms:
    """LR plus the sum of `w_ij x_i x_j`, with the pairs hashed into one table."""
    buckets, product = net.config.pair_buckets, net.config.numeric_embedding == "product"
    rows, products = layers.HashedPairs(net.fields, buckets, product, name="pairs_rows")(net.inputs)
    weights = layers.TableLookup(buckets, 1, 0.0, name="pairs")(rows)
    return [net.linear(), keras.layers.Multiply(name="pair_terms")([weights, products])]
