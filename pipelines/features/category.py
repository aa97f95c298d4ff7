"""Categories: one token a cell, or its hash bucket, or two columns' tokens together."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from normdnn_keras.pipelines.features import cells, tokens
from normdnn_keras.pipelines.features.base import (
    Cells,
    Converted,
    Encoded,
    Feature,
    Graph,
    OfTwo,
    Tokens,
    stack,
)
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor

# How spreadsheets and pandas print a long id that became a float.
_ROUNDED_ID = r"^-?\d\.\d{4,}[eE]\+[12]\d$"


class Category(Feature):
    """The vocabulary also holds each token's other spellings, so the graph rewrites little."""

    verbatim = True

    def convert(self, array: pa.Array) -> Converted:
        text = cells.to_tokens(array, self.column, self.data)
        if pa.types.is_floating(array.type) or not (cells.data(text.dictionary) == ord("+")).any():
            return text, np.flatnonzero(cells.lost_digits(array))
        return text, cells.rows_with(text, cells.matches(text.dictionary, _ROUNDED_ID))

    def explain(self, value: str) -> str:
        return f"the id {value} is a float that has lost digits. Keep it as an integer or as text."

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Tokens, None]:
        text, found = block[self.name].dictionary, block[self.name].indices.to_numpy()[rows]
        keys = tokens.token_keys(text, self.name)[:, None]
        return Tokens(keys, found, aliases=tokens.alias_keys(text, self.name)), None

    @classmethod
    def encode_all(cls, features: Sequence[Self], graph: Graph) -> list[Encoded]:
        names, pairs = [one.name for one in features], features[0].data.pairs or ()
        # Strings are slow to interleave, and numbers are not.
        text = stack([tokens.unpadded(graph.inputs[f.name], f.column) for f in features], axis=0)
        keys = tokens.salted(tf.transpose(tokens.fingerprints(text)), names)
        if paired := [name for name in names if any(name in pair for pair in pairs)]:
            own = graph.canonical(tf.gather(keys, list(map(names.index, paired)), axis=1))
            graph.members.update(zip(paired, tf.split(own, len(paired), axis=1), strict=True))
        return [Encoded(keys)]


class Computed(Feature):
    """One token for each field, which `keys` computes from the cell's text."""

    def keys(self, text: Tensor) -> Tensor:
        """`[B]` to `[B, fields]`."""
        raise NotImplementedError

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Tokens, None]:
        keys = self.keys(tokens.to_tensor(block[self.name].dictionary)).numpy()
        return Tokens(keys, block[self.name].indices.to_numpy()[rows]), None

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        return Encoded(self.keys(x))


class Hashed(Computed):
    """A category whose token is its hash bucket."""

    verbatim = True
    convert, explain = Category.convert, Category.explain

    def keys(self, text: Tensor) -> Tensor:
        return tokens.text_keys(tokens.hashed(text, self.column, self.data)[:, None], [self.name])


class Pair(OfTwo):
    """Two categories, or whole lists, as one: the graph joins their keys."""

    pattern, role = "[{}, {}]", "category"

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Tokens, None]:
        first, second = (tokens.row_keys(block[name], name)[rows] for name in self.sources)
        keys = pa.array(tokens.pair_keys(first, second, self.name).numpy()).dictionary_encode()
        return Tokens(keys.dictionary.to_numpy()[:, None], keys.indices.to_numpy()), None

    @classmethod
    def encode_all(cls, features: Sequence[Self], graph: Graph) -> list[Encoded]:
        keys = graph.members
        for name in (name for f in features for name in f.sources if name not in keys):
            text = tokens.canonical(tf.ensure_shape(graph.inputs[name], [None]), features[0].data)
            keys[name] = tokens.text_keys(text[:, None], [name])
        return [
            Encoded(tokens.pair_keys(keys[f.sources[0]], keys[f.sources[1]], f.name))
            for f in features
        ]
