"""Many rows at a time are scored under XLA, and as a few are."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from normdnn_keras import models
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.fields import Schema
from tests.layers.naive import randomize
from tests.models.samples import MIXED, sample, tiny


class Spelled(keras.layers.Layer):
    """XLA has no strings."""

    def call(self, ids):
        return tf.cast(tf.strings.length(tf.strings.as_string(ids)), tf.float32)


def with_strings():
    inputs = models.inputs(MIXED)
    both = keras.layers.Concatenate()([Spelled()(inputs["ids"]), inputs["values"]])
    return keras.Model(inputs, keras.layers.Dense(1)(both))


@pytest.mark.parametrize("build", [lambda: tiny("normdnn"), with_strings])
def test_many_rows_get_the_models_own_logits_with_its_present_weights(build):
    scorer, rows = Scorer(model := build(), Schema(MIXED)), sample(MIXED, 5001)
    for deviation in (0.3, 0.2):
        randomize(model, deviation)
        np.testing.assert_allclose(scorer(rows)["logit"], model(rows)[:, 0], 1e-5, 1e-5)
