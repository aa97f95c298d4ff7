"""FinalMLP (Mao and others, 2023)."""

import keras

from normdnn_keras import layers
from normdnn_keras.models import options, recipes
from normdnn_keras.models.registry import Network, Terms, built_in


class Options(options.Deep):
    second_hidden: options.SomeWidths = (400,)
    gate_hidden: options.Widths = (64,)
    gate_fields: tuple[tuple[int | str, ...], tuple[int | str, ...]] = ((), ())
    heads: options.Width = 2

    def idle(self) -> dict[str, str]:
        gates = {} if any(self.gate_fields) else {"gate_hidden": "gate_fields is empty"}
        return super().idle() | gates


@built_in(
    Options,
    paper=(
        {"second_hidden": [400] * 3, "heads": 5, "gate_hidden": [64], "gate_fields": [[], []]},
        {"batch_size": 4096},
    ),
    bars=(
        recipes.BARS_MODEL
        | {"hidden": [400], "second_hidden": [100], "dropout": 0.4, "heads": 5}
        | {"gate_hidden": [400], "gate_fields": [[0], [1]]},
        recipes.BARS_TRAIN,
    ),
)
def final_mlp(net: Network) -> Terms:
    """Two MLPs on differently gated embeddings, joined by a bilinear form."""
    c = net.config
    x = net.flat(net.per_field(net.embed()))
    streams, terms = [], []
    for name, hidden, chosen in zip(
        ("first", "second"), (c.hidden, c.second_hidden), c.gate_fields, strict=True
    ):
        inputs = [x]
        if chosen:
            gate = net.embed_some(chosen, f"{name}_context")
            for depth, width in enumerate(c.gate_hidden):
                gate = keras.layers.Dense(width, "relu", name=f"{name}_gate_{depth}")(gate)
            inputs.append(keras.layers.Dense(x.shape[1], name=f"{name}_gate_output")(gate))
        streams.append(net.mlp(layers.Gate(name=f"{name}_gate")(inputs), hidden, name))
        terms.append(net.project(streams[-1], f"{name}_output"))
    return [*terms, layers.BilinearFusion(c.heads, name="fusion")(streams)]
