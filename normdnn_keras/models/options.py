"""The options that several built-in models share. docs/models.md describes them."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from normdnn_keras.config.base import Settings

Norm = Literal["none", "batch", "group", "layer", "simple", "variance_only"]
Width = Annotated[int, Field(ge=1, le=16_384)]
Widths = Annotated[tuple[Width, ...], Field(max_length=64)]
SomeWidths = Annotated[Widths, Field(min_length=1)]
Dimension = Annotated[int, Field(ge=1, le=4096)] | None
Depth = Annotated[int, Field(ge=1, le=64)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Structure = Literal["parallel", "stacked"]


class Linear(Settings):
    """What every model reads. An option that the model would ignore is an error."""

    numeric_embedding: Literal["affine", "product"] = "affine"

    def idle(self) -> dict[str, str]:
        """The options that have no effect beside the others, and why."""
        return {}

    @model_validator(mode="after")
    def _refuse_idle(self) -> Self:
        for option, reason in self.idle().items():
            if getattr(self, option) != type(self).model_fields[option].default:
                raise ValueError(f"{option} has no effect while {reason}")
        return self


class Embedded(Linear):
    embedding_dim: Dimension = 10
    embedding_std: float = Field(0.01, gt=0)
    numeric_norm: Norm = "none"
    categorical_norm: Norm = "none"
    norm_groups: int = Field(2, ge=1)
    epsilon: float = Field(1e-5, ge=1e-20)

    def idle(self) -> dict[str, str]:
        return (
            {} if "group" in vars(self).values() else {"norm_groups": "no normalization is group"}
        )


class Deep(Embedded):
    needs_hidden: ClassVar[bool] = True

    hidden: Widths = (400, 400, 400)
    activation: Literal["relu", "tanh", "sigmoid", "linear"] = "relu"
    dropout: Rate = 0.2
    mlp_norm: Norm = "none"
    norm_position: Literal["before", "after"] = "before"

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.mlp_norm == "none":
            idle["norm_position"] = "mlp_norm is none"
        if not self.hidden:
            if self.needs_hidden:
                raise ValueError("it needs at least one width in hidden")
            used = {"mlp_norm": self.mlp_norm != "none", "dropout": self.dropout, "activation": 1}
            idle |= dict.fromkeys(filter(used.get, used), "hidden is empty")
        return idle


class Normed(Deep):
    """NormDNN's normalizations, which the models for histories and several labels have too."""

    numeric_norm: Norm = "variance_only"
    categorical_norm: Norm = "batch"
    mlp_norm: Norm = "variance_only"
    hidden: Widths = (256, 128)


def embedding_width(embedding_dim: int | None, fields: int) -> int:
    """If it is left open, all fields together are about 400 wide, with 10 to 20 for each."""
    return embedding_dim or min(20, max(10, 200 // fields * 2))
