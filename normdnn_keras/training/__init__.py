"""Training any model on encoded shards, through Keras's `compile` and `fit`."""

from normdnn_keras.training.custom import Custom
from normdnn_keras.training.fitting import fit
from normdnn_keras.training.loop import History
from normdnn_keras.training.saving import load_model
from normdnn_keras.training.warm_start import WarmStart

__all__ = ["Custom", "History", "WarmStart", "fit", "load_model"]
