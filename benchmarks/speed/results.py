"""The rows of the result, and their Markdown table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Samples:
    """One contender's runs: a list of values for each measure, or why it failed."""

    name: str
    values: dict[str, list[float]] = field(default_factory=dict)
    failure: str | None = None


@dataclass(frozen=True)
class Row:
    """One measure of ours, beside a peer's.

    Attributes:
        measure: A key of `Samples.values`. Of a rate (`/s`) or an AUC, more is better.
        ratio: The target for how many times better than the peer we are.
        most: The target for our own value.
        limit: The value that the matrix products alone would allow.
    """

    work: str
    measure: str
    ours: Samples
    peer: Samples | None = None
    ratio: float | None = None
    most: float | None = None
    limit: float | None = None

    def cells(self) -> list[str]:
        ours, peer = self._median(self.ours), self._median(self.peer)
        ratio, share = self._gain(ours, peer), self._gain(ours, self.limit)
        target = ""
        if self.ratio is not None:
            target = f"{self.ratio:g}x" + _verdict(ratio, self.ratio)
        elif self.most is not None:
            target = f"under {self.most:g}" + _verdict(ours and self.most / ours, 1)
        return [
            self.work,
            self.measure,
            self._shown(self.ours),
            self.peer.name if self.peer else "",
            self._shown(self.peer),
            f"{ratio:.2f}x" if ratio else "",
            target,
            f"{share:.0%}" if share else "",
        ]

    def _median(self, samples: Samples | None) -> float | None:
        return None if samples is None or samples.failure else median(samples.values[self.measure])

    def _gain(self, ours: float | None, other: float | None) -> float | None:
        if not ours or not other:
            return None
        return ours / other if self.measure.endswith(("/s", "AUC")) else other / ours

    def _shown(self, samples: Samples | None) -> str:
        if samples is None:
            return ""
        if samples.failure:
            return samples.failure
        values = samples.values[self.measure]
        spread = f" ({_number(min(values))} to {_number(max(values))})" * (len(values) > 1)
        return _number(median(values)) + spread


def markdown(rows: Iterable[Row]) -> str:
    """Medians with their ranges. The last column is our speed as a share of the limit."""
    head = ["Work", "Measure", "Ours", "Peer", "Peer's", "Ratio", "Target", "Of the limit"]
    lines = [head, ["---"] * len(head), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(value: float | None, least: float) -> str:
    return "" if value is None else ": met" if value >= least else ": MISSED"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{4 if value < 1 else 3}g}"
