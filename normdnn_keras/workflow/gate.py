"""The reasons for which a candidate is not fit to go live."""

import math
from collections.abc import Iterator, Mapping

from pydantic import Field

from normdnn_keras.config.base import Settings
from normdnn_keras.evaluation.tally import Metrics, Z

FEWEST_ROWS = 30
"""Of each class."""

_CONSTANT = 1e-6
_ERRORS = 3
"""The standard errors that rule chance out. With two, one day in twenty would be misjudged."""


class Limits(Settings):
    """What `promote` tolerates.

    Attributes:
        max_auc_drop: How far the candidate's AUC may be under the live version's.
        max_loss_rise: The share by which its log loss, or RMSE, may be over the live version's.
        max_miscalibration: The share by which its mean score may miss the click rate.
        allow_changed_inputs: Whether it may take other inputs than the live version.
        keep: The versions that stay in the serving folder.
    """

    max_auc_drop: float = Field(0.002, ge=0)
    max_loss_rise: float = Field(0.002, ge=0)
    max_miscalibration: float = Field(0.1, ge=0)
    allow_changed_inputs: bool = False
    keep: int = Field(5, ge=2)


def objections(
    candidate: Metrics, live: Metrics | None, spread: float, limits: Limits
) -> Iterator[str]:
    """Judges metrics on the same rows. `spread` is the range of the candidate's scores."""
    rows, clicks = candidate["rows"], candidate.get("clicks")
    if (rows if clicks is None else min(clicks, rows - clicks)) < FEWEST_ROWS:
        held = "" if clicks is None else f" with {clicks:,} clicks"
        each = "" if clicks is None else " with a click and as many without"
        yield f"{rows:,} rows{held} are too few to judge by: it takes {FEWEST_ROWS}{each}."
        return
    if candidate["rmse" if clicks is None else "auc"] is None:
        yield "The rows' weights leave nothing to judge by."
        return
    if spread <= _CONSTANT:
        yield f"It is constant: every row scores {candidate['mean_score']:.4g}."
    elif clicks is not None:
        yield from _against_chance(candidate)
    elif candidate["rmse"] >= candidate["label_deviation"]:
        yield (
            f"It is no better than a constant: its RMSE is {candidate['rmse']:.4f}, and the "
            f"labels' standard deviation is {candidate['label_deviation']:.4f}."
        )
    if clicks is not None:
        yield from _against_clicks(candidate, limits.max_miscalibration)
    if live is not None:
        yield from _against_live(candidate, live, limits)


def changed_inputs(candidate: Mapping[str, str], live: Mapping[str, str]) -> Iterator[str]:
    """TF Serving refuses a request with an input too few, too many or of another type."""
    changes = [
        f"{name!r} was {live.get(name, 'no input')} and is {candidate.get(name, 'no input')}"
        for name in sorted({*candidate, *live})
        if candidate.get(name) != live.get(name)
    ]
    if changes:
        more = f", and {len(changes) - 5} more" * (len(changes) > 5)
        yield (
            "It takes other inputs, so requests made for the live version would fail: "
            f"{'; '.join(changes[:5])}{more}. Once callers are ready, give --allow-changed-inputs."
        )


def _against_chance(candidate: Metrics) -> Iterator[str]:
    auc, (low, high) = candidate["auc"], candidate["auc_interval"]
    if auc - _ERRORS * (auc - low) / Z <= 0.5:
        yield (
            f"It ranks no better than a constant: its AUC is {auc:.4f} ({low:.4f} to {high:.4f}), "
            "which is not clearly above 0.5."
        )
    elif candidate["normalized_entropy_interval"][0] > 1:
        yield (
            "It predicts worse than a constant: its normalized entropy is "
            f"{candidate['normalized_entropy']:.4f}."
        )


def _against_clicks(candidate: Metrics, most: float) -> Iterator[str]:
    ratio = candidate["predicted_over_observed"]
    low, high = candidate["predicted_over_observed_interval"]
    # A miss that the rows' own noise explains is none.
    if abs(ratio - 1) > max(most, _ERRORS * (high - ratio) / Z):
        yield (
            f"It is miscalibrated: predicted over observed is {ratio:.3f} ({low:.3f} to "
            f"{high:.3f}), past --max-miscalibration {most:g}."
        )


def _against_live(candidate: Metrics, live: Metrics, limits: Limits) -> Iterator[str]:
    if candidate.get("auc", math.inf) < live.get("auc", 0) - limits.max_auc_drop:
        yield (
            f"It is worse than the live version: AUC {candidate['auc']:.4f} against "
            f"{live['auc']:.4f}, past --max-auc-drop {limits.max_auc_drop:g}."
        )
    name, text = ("logloss", "log loss") if "logloss" in candidate else ("rmse", "RMSE")
    if candidate[name] > live[name] * (1 + limits.max_loss_rise):
        yield (
            f"It is worse than the live version: {text} {candidate[name]:.4f} against "
            f"{live[name]:.4f}, past --max-loss-rise {limits.max_loss_rise:g}."
        )
