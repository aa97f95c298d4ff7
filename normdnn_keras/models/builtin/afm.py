"""The attentional factorization machine (Xiao and others, 2017)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Embedded):
    attention_dim: options.Width = 32
    pooling_dropout: options.Rate = 0.0


@built_in(
    Options,
    paper=(
        {"embedding_dim": 256, "attention_dim": 8, "pooling_dropout": 0.5},
        recipes.NFM_TRAIN | {"batch_size": 4096, "learning_rate": 0.1, "pretrain_fm": True},
    ),
)
def afm(net: Network) -> Terms:
    """An FM whose pairs are weighted by an attention network."""
    attention = layers.AttentionPooling(net.config.attention_dim, name="pooling")
    pooled = attention(net.per_entry(net.embed()))
    pooled = net.dropout(pooled, net.config.pooling_dropout, "pooling_dropout")
    return [net.linear(), net.project(pooled, kernel_initializer="ones")]
