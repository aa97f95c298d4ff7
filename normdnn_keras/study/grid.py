"""A grid: the variants that a study compares."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from normdnn_keras.config import Config, Stated, merge
from normdnn_keras.config.base import Settings
from normdnn_keras.config.loading import read_settings
from normdnn_keras.errors import NormDNNError
from normdnn_keras.models.registry import MODELS
from normdnn_keras.workflow.settings import resolve

MAX_VARIANTS = 1000
_BUILT_IN = Path(__file__).with_name("grids")


class Variant(Settings):
    """One row of the table.

    Attributes:
        published: Figures from elsewhere to show beside ours, by their column's heading.
    """

    name: str = Field(min_length=1)
    settings: Stated = Field(default_factory=dict)
    published: dict[str, float] = Field(default_factory=dict)


class Grid(Settings):
    """A grid's file.

    Attributes:
        settings: What all variants share, as in a config file.
        axes: Values for each of some settings. Every variant is run with every combination.
        activations: Also plot the statistics of the embeddings and pre-activations.
    """

    title: str
    settings: Stated = Field(default_factory=dict)
    variants: tuple[Variant, ...] = ()
    axes: Stated = Field(default_factory=dict)
    activations: bool = False

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not (self.variants or self.axes):
            raise ValueError("it needs variants or axes")
        axes = dict(_leaves(self.axes))
        for path, values in axes.items():
            if not isinstance(values, list) or not values:
                raise ValueError(f"the axis {path} needs a list of values")
        count = max(1, len(self.variants)) * math.prod(map(len, axes.values()))
        if count > MAX_VARIANTS:
            raise ValueError(f"it has {count:,} variants, and the most is {MAX_VARIANTS:,}")
        name, uses = Counter(variant.name for variant in self.expand()).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"{uses} variants are called {name!r}")
        return self

    def expand(self) -> list[Variant]:
        """Each variant with each combination of the axes."""
        if not self.axes:
            return list(self.variants)
        axes, expanded = dict(_leaves(self.axes)), []
        for variant, values in product(self.variants or [None], product(*axes.values())):
            point = dict(zip(axes, values, strict=True))
            names = [f"{path.rpartition('.')[2]}={value}" for path, value in point.items()]
            name = ", ".join([variant.name, *names] if variant else names)
            settings = merge(variant.settings if variant else {}, point)
            expanded.append(Variant(name=name, settings=settings))
        return expanded

    def configs(self, stated: Stated) -> list[tuple[Variant, Config]]:
        """Each variant's settings: the grid's, under those that the user stated, under its own.

        A stated model option goes to the models that read it.
        """
        given = dict(_leaves(stated))
        unused = {path for path in given if _model_option(path)}
        configs = []
        for variant in self.expand():
            own = merge(variant.settings)
            for path, _ in _leaves(own):
                if path in given:
                    raise NormDNNError(
                        f"The grid varies {path}, so it cannot be set as well. "
                        "Leave it out, or write a grid of your own."
                    )
            name = str(
                dict(_leaves(merge(self.settings, stated, own))).get("model.name", "normdnn")
            )
            read = {None, *MODELS[name].options.model_fields} if name in MODELS else None
            kept = {p: value for p, value in given.items() if not read or _model_option(p) in read}
            unused -= kept.keys()
            try:
                configs.append((variant, resolve(merge(self.settings, kept, own))))
            except NormDNNError as error:
                raise NormDNNError(f"In the variant {variant.name!r}: {error}") from None
        if unused:
            raise NormDNNError(f"No model of this grid uses {', '.join(sorted(unused))}.")
        return configs


def built_in_grids() -> list[str]:
    """The names that `load_grid` knows."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_grid(grid: str | Path) -> Grid:
    """A built-in grid by its name, or a YAML file."""
    path = _BUILT_IN / f"{grid}.yaml" if grid in built_in_grids() else Path(grid)
    if not path.is_file():
        raise NormDNNError(
            f"There is no grid {grid}. Give a YAML file, or one of {', '.join(built_in_grids())}."
        )
    try:
        return Grid.model_validate({"title": path.stem} | read_settings(path))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise NormDNNError(f"{grid} is not a valid grid: {problem}.") from None


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as paths such as `train.epochs`, with their values."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _model_option(path: str) -> str | None:
    section, _, key = path.partition(".")
    return key if section == "model" and key != "name" else None
