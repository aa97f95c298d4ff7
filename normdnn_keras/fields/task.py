"""What a model learns to predict."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """A label under a loss. Shards hold binary labels as 0 and 1, and rates as they are.

    Attributes:
        label: The label's column, which is also the key of its logits if a model returns a dict.
        labels: The labels' own scale: `0/1`, `-1/1`, `count`, `rate` or `real`.
        loss: `log` or `squared`.
    """

    label: str = "label"
    labels: str = "0/1"
    loss: str = "log"

    @property
    def is_binary(self) -> bool:
        return self.labels != "real"

    def target(self, label: Any) -> Any:
        """A label, or a score, on the scale that the loss is measured on."""
        return 2 * label - 1 if self.loss == "squared" and self.labels == "-1/1" else label

    def constant(self, mean_label: float, negative_rate: float) -> float:
        """The best constant output, for rows that hold that share of the negatives."""
        if self.loss == "log":
            return math.log(negative_rate * mean_label / (1 - mean_label))
        return self.target(mean_label)
