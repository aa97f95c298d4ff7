"""What all settings have in common."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from normdnn_keras.errors import NormDNNError


class Settings(BaseModel):
    """Frozen and validated. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, given: Any, *section: str) -> Self:
        """Validates what a user gave, and explains each mistake."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise NormDNNError("\n".join(_explain(e, section) for e in error.errors())) from None


def added(default: Any, **limits: Any) -> Any:
    """A setting that dumps leave out while it has its default, so stored runs keep their keys."""
    return Field(default, exclude_if=lambda value: value == default, **limits)


def _explain(error: Any, section: tuple[str, ...]) -> str:
    path = ".".join(map(str, (*section, *error["loc"])))
    if error["type"] == "extra_forbidden":
        return f"There is no setting {path}."
    if error["type"] in ("value_error", "missing"):
        subject = f"The setting {path} is wrong" if path else "The settings conflict"
        return f"{subject}: {error['msg'].removeprefix('Value error, ')}."
    return f"The setting {path} cannot be {error['input']!r}: {error['msg']}."
