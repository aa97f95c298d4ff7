"""The normalizations that the NormDNN paper compares.

Each takes `[B, H]` or `[B, F, K]`. In the second case every field is normalized by itself and has
its own gain and bias, which Keras's layers cannot do. Statistics are always taken in float32.
"""

from typing import Any

import keras
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.layers.base import Shape, Tensor, register


class Norm(keras.layers.Layer):
    """What the normalizations share.

    Args:
        epsilon: Added to the variance. Keras's usual 1e-3 would swamp that of an embedding.
    """

    def __init__(self, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.epsilon = epsilon

    def call(self, x: Tensor) -> Tensor:
        return ops.cast(self.normalize(ops.cast(x, "float32")), self.compute_dtype)

    def normalize(self, x: Tensor, part: slice | None = None) -> Tensor:
        """Normalizes as at inference. `part` names the fields that `x` holds, if not all."""
        raise NotImplementedError

    def _centre_and_scale(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`x - mean` and `1 / sqrt(variance + epsilon)` over the last axis."""
        mean, variance = _moments(x, axis=-1)
        return x - mean, ops.rsqrt(variance + self.epsilon)

    def _add(self, name: str, shape: Shape, initializer: str, **kwargs: Any) -> keras.Variable:
        return self.add_weight(
            name=name, shape=shape, initializer=initializer, autocast=False, **kwargs
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.epsilon}


def _moments(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The variance's slope in the mean is zero, so training need not compute it."""
    mean = ops.mean(x, axis, keepdims=True)
    return mean, ops.mean(ops.square(x - ops.stop_gradient(mean)), axis, keepdims=True)


def _check_width(width: int) -> None:
    if width < 2:
        raise NormDNNError(
            "A single number has no variance to be normalized by. "
            "Widen the layer or the embedding, or use batch or none as its normalization."
        )


@register
class VarianceOnlyLayerNorm(Norm):
    """VO-LN: `x / sqrt(variance(x) + epsilon)` over the last axis.

    The variance is taken about the mean, which RMSNorm's is not, but the mean stays in the output.
    """

    def build(self, input_shape: Shape) -> None:
        _check_width(input_shape[-1])

    def normalize(self, x: Tensor, part: slice | None = None) -> Tensor:
        return x * self._centre_and_scale(x)[1]


@register
class SimpleLayerNorm(Norm):
    """S-LN: `(x - mean(x)) / sqrt(variance(x) + epsilon)` over the last axis."""

    def build(self, input_shape: Shape) -> None:
        _check_width(input_shape[-1])

    def normalize(self, x: Tensor, part: slice | None = None) -> Tensor:
        centred, scale = self._centre_and_scale(x)
        return centred * scale


@register
class GroupNorm(Norm):
    """S-LN within each of `groups` equal parts of the last axis, times a gain, plus a bias.

    With one group it is LayerNorm.
    """

    def __init__(self, groups: int = 2, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(epsilon, **kwargs)
        self.groups = groups

    def build(self, input_shape: Shape) -> None:
        if input_shape[-1] % self.groups:
            raise NormDNNError(
                f"A width of {input_shape[-1]} cannot be normalized in {self.groups} equal groups. "
                "Change the width or norm_groups."
            )
        _check_width(input_shape[-1] // self.groups)
        self.gain = self._add("gain", input_shape[1:], "ones")
        self.bias = self._add("bias", input_shape[1:], "zeros")

    def normalize(self, x: Tensor, part: slice | None = None) -> Tensor:
        centred, scale = self._centre_and_scale(ops.reshape(x, (-1, x.shape[-1] // self.groups)))
        standard = ops.reshape(centred * scale, (-1, *x.shape[1:]))
        gain, bias = (w if part is None else w[part] for w in (self.gain, self.bias))
        return standard * gain + bias

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.groups}


@register
class BatchNorm(Norm):
    """Standardizes each element over the batch, times a gain, plus a bias.

    Inference uses moving statistics. They start as the plain mean over the batches so far: Keras's
    start from a variance of 1, which hides an embedding's 1e-4 for hundreds of steps.
    """

    def __init__(self, momentum: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(epsilon, **kwargs)
        self.momentum = momentum

    def build(self, input_shape: Shape) -> None:
        shape = input_shape[1:]
        self.gain = self._add("gain", shape, "ones")
        self.bias = self._add("bias", shape, "zeros")
        moving = {"trainable": False, "aggregation": "mean"}
        self.moving_mean = self._add("moving_mean", shape, "zeros", **moving)
        self.moving_variance = self._add("moving_variance", shape, "ones", **moving)
        self.batches = self._add("batches", (), "zeros", **moving)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.trainable):
            return super().call(x)
        x = ops.cast(x, "float32")
        mean, variance = (moment[0] for moment in _moments(x, axis=0))
        batches = self.batches + 1.0
        share = ops.maximum(1.0 / batches, 1.0 - self.momentum)
        self.batches.assign(batches)
        for moving, latest in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * (1.0 - share) + ops.stop_gradient(latest) * share)
        scale = ops.rsqrt(variance + self.epsilon) * self.gain
        return ops.cast((x - mean) * scale + self.bias, self.compute_dtype)

    def scale_and_shift(self) -> tuple[Tensor, Tensor]:
        """At inference the layer is `x * scale + shift`."""
        scale = ops.rsqrt(self.moving_variance + self.epsilon) * self.gain
        return scale, self.bias - self.moving_mean * scale

    def normalize(self, x: Tensor, part: slice | None = None) -> Tensor:
        scale, shift = self.scale_and_shift()
        return x * scale + shift if part is None else x * scale[part] + shift[part]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"momentum": self.momentum}


def make_norm(kind: str, epsilon: float = 1e-5, groups: int = 2, **kwargs: Any) -> Norm:
    """The layer for `batch`, `group`, `layer`, `simple` or `variance_only`."""
    match kind:
        case "batch":
            return BatchNorm(epsilon=epsilon, **kwargs)
        case "group" | "layer":
            return GroupNorm(groups if kind == "group" else 1, epsilon, **kwargs)
        case "simple":
            return SimpleLayerNorm(epsilon, **kwargs)
        case "variance_only":
            return VarianceOnlyLayerNorm(epsilon, **kwargs)
    raise NormDNNError(
        f"{kind!r} is no normalization. Choose batch, group, layer, simple or variance_only."
    )
