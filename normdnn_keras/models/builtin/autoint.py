"""AutoInt (Song and others, 2019)."""

from normdnn_keras import layers
from normdnn_keras.models import options
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    needs_hidden = False

    hidden: options.Widths = ()
    attention_dim: options.Width = 32
    attention_layers: options.Depth = 3
    heads: options.Width = 2


@built_in(
    Options,
    paper=(
        {"embedding_dim": 16, "hidden": [], "attention_dim": 64, "attention_layers": 3, "heads": 2},
        {"batch_size": 1024},
    ),
)
def autoint(net: Network) -> Terms:
    """Self-attention over the fields. Widths in `hidden` add an MLP, which makes it AutoInt+."""
    c = net.config
    x = vectors = net.per_field(net.embed())
    for depth in range(c.attention_layers):
        x = layers.FieldAttention(c.attention_dim, c.heads, name=f"attention_{depth}")(x)
    terms = [net.project(net.flat(x, "attention_flat"), "attention_output")]
    if c.hidden:
        terms.append(net.project(net.mlp(net.flat(vectors))))
    return terms
