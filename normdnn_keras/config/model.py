"""Which model is built, and its options."""

from typing import Any

from pydantic import ConfigDict

from normdnn_keras.config.base import Settings


class ModelConfig(Settings):
    """A built-in model's name, or `package.module:function`. The model checks its own options."""

    model_config = ConfigDict(extra="allow")

    name: str = "normdnn"

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of the model's builder."""
        return dict(self.model_extra or {})

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name
