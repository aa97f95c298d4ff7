"""A functional model cut in two at its table lookups."""

from collections.abc import Callable
from typing import Any

import keras

from normdnn_keras.layers import TableLookup


def cut_at_lookups(
    model: keras.Model, stand_in: Callable[[keras.Layer], keras.Layer] = lambda layer: layer
) -> tuple[keras.Model | None, list[TableLookup], keras.Model]:
    """The model below the lookups, the lookups, and the model above them. All share its layers.

    The lower model gives each lookup's row numbers. The upper takes their outputs as `found_<i>`.

    Args:
        stand_in: Gives the layer to call in each layer's place.
    """
    lookups: list[TableLookup] = []
    rows, found = [], {}

    def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        output = layer(*args, **kwargs)
        if isinstance(layer, TableLookup):
            output.name = f"found_{len(lookups)}"
            found[output.name] = output
            lookups.append(layer)
            rows.append(args[0])
        return output

    # Cutting a graph rewires its inputs, after which the model itself could not be saved.
    twin = keras.models.clone_model(model, clone_function=stand_in, call_function=call)
    if not lookups:
        return None, [], twin
    return _between(twin.input, rows), lookups, _between(twin.input | found, twin.outputs[0])


def _between(inputs: dict[str, Any], outputs: Any) -> keras.Model:
    """A model from those of the inputs that the outputs need."""
    names = {id(tensor): name for name, tensor in inputs.items()}
    needed, seen, waiting = {}, set(), keras.tree.flatten(outputs)
    while waiting:
        tensor = waiting.pop()
        if id(tensor) in names:
            needed[names[id(tensor)]] = tensor
        elif id(tensor) not in seen:
            seen.add(id(tensor))
            operation, node, _ = tensor._keras_history
            waiting += operation._inbound_nodes[node].input_tensors
    return keras.Model(needed, outputs)
