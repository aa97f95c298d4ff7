"""The multi-gate mixture of experts (Ma and others, 2018)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Normed):
    hidden: options.Widths = (128, 64)
    experts: options.Depth = 4
    tower: options.Widths = (64,)


@built_in(Options, default=recipes.NORMED)
def mmoe(net: Network) -> Terms:
    """Experts that all labels share. Each label mixes them by a gate of its own."""
    c, x = net.config, net.flat(net.per_field(net.embed()))
    parts = net.branches(x, [c.hidden[0]] * c.experts + [c.experts] * len(net.tasks), "first")
    experts = [
        net.mlp(net.activate(part, f"first_{i}"), c.hidden[1:], f"expert_{i}")
        for i, part in enumerate(parts[: c.experts])
    ]
    return net.towers([layers.Mixture()([gate, *experts]) for gate in parts[c.experts :]], c.tower)
