"""What a model learns to predict."""

import math
from dataclasses import dataclass
from typing import Any

FIRST_OUTPUT = "ctr"
"""What an export calls the first label's score. The others have their labels' names."""


@dataclass(frozen=True)
class Task:
    """A label under a loss. Shards hold binary labels as 0 and 1, and rates as they are.

    Attributes:
        label: The label's column, which is also the key of its logits if a model returns a dict.
        labels: The labels' own scale: `0/1`, `-1/1`, `count`, `rate` or `real`.
        loss: `log` or `squared`.
        output: The name of its score.
        implies: The label that is positive wherever this one is.
        scale: The spread of a real label, which weighs it against the others.
    """

    label: str = "label"
    labels: str = "0/1"
    loss: str = "log"
    output: str = FIRST_OUTPUT
    implies: str | None = None
    scale: float = 1.0

    @property
    def is_binary(self) -> bool:
        return self.labels != "real"

    def key(self, array: str) -> str:
        """Where rows hold its `label`, `logit` or `score`."""
        return array if self.output == FIRST_OUTPUT else f"{array}/{self.output}"

    def target(self, label: Any) -> Any:
        """A label, or a score, on the scale that the loss is measured on."""
        return 2 * label - 1 if self.loss == "squared" and self.labels == "-1/1" else label

    def constant(self, mean_label: float, negative_rate: float = 1.0) -> float:
        """The best constant output, for rows that hold that share of the negatives."""
        if self.loss == "log":
            return math.log(negative_rate * mean_label / (1 - mean_label))
        return self.target(mean_label)
