"""Progressive layered extraction (Tang and others, 2020)."""

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Normed):
    hidden: options.Widths = (128, 64)
    shared_experts: options.Depth = 2
    own_experts: options.Depth = 1
    tower: options.Widths = (64,)


@built_in(Options, default=recipes.NORMED)
def ple(net: Network) -> Terms:
    """At each level, a label mixes its own experts with the shared ones, and those mix all."""
    c, labels = net.config, len(net.tasks)
    counts = [c.own_experts] * labels + [c.shared_experts]
    streams = [net.flat(net.per_field(net.embed()))]
    for level, width in enumerate(c.hidden):
        gates = [c.own_experts + c.shared_experts] * labels
        gates += [sum(counts)] * (level < len(c.hidden) - 1)
        widths = [[width] * count + gates[i : i + 1] for i, count in enumerate(counts)]
        if level:
            parts = [
                net.branches(x, widths[i], f"level_{level}_{i}") for i, x in enumerate(streams)
            ]
        else:
            whole = iter(net.branches(streams[0], [w for own in widths for w in own], "first"))
            parts = [[next(whole) for _ in own] for own in widths]
        experts = [
            [net.activate(x, f"expert_{level}_{i}_{j}") for j, x in enumerate(own[:count])]
            for i, (own, count) in enumerate(zip(parts, counts, strict=True))
        ]
        mixed = [own + experts[-1] for own in experts[:-1]] + [[x for own in experts for x in own]]
        streams = [layers.Mixture()([parts[i][-1], *mixed[i]]) for i in range(len(gates))]
    return net.towers(streams, c.tower)
