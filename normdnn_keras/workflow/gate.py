"""The reasons for which a candidate is not fit to go live."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field

from normdnn_keras import metrics
from normdnn_keras.config import DataConfig
from normdnn_keras.config.base import Settings
from normdnn_keras.evaluation.tally import Metrics, Z
from normdnn_keras.storage.arrays import Arrays

FEWEST_ROWS = 30
"""Of each class."""

_CONSTANT = 1e-6
_SUDDEN = 1.2
_ERRORS = 3
"""The standard errors that rule chance out. With two, one day in twenty would be misjudged."""


class Limits(Settings):
    """What `promote` tolerates.

    Attributes:
        max_auc_drop: How far the candidate's AUC may be under the live version's.
        max_loss_rise: The share by which its log loss, or RMSE, may be over the live version's.
        max_miscalibration: The share by which its mean score may miss the click rate.
        accept_change: Whether to pass over the signs that its log is faulty.
        allow_changed_inputs: Whether it may take other inputs than the live version.
        keep: The versions that stay in the serving folder.
    """

    max_auc_drop: float = Field(0.002, ge=0)
    max_loss_rise: float = Field(0.002, ge=0)
    max_miscalibration: float = Field(0.1, ge=0)
    accept_change: bool = False
    allow_changed_inputs: bool = False
    keep: int = Field(5, ge=2)


def objections(
    candidate: Metrics,
    live: Metrics | None,
    errors: Mapping[str, float],
    spread: float,
    limits: Limits,
    is_first: bool = True,
) -> Iterator[str]:
    """Judges metrics on the same rows.

    Args:
        errors: The standard errors of the two models' differences in `auc` and in `loss`.
        spread: The range of the candidate's scores.
        is_first: A further label may be too rare to prove anything, and only has to show no harm.
    """
    rows, clicks = candidate["rows"], candidate.get("clicks")
    if (
        rows if clicks is None else min(clicks, candidate.get("impressions", rows) - clicks)
    ) < FEWEST_ROWS:
        held = "" if clicks is None else f" with {clicks:,} clicks"
        each = "" if clicks is None else " with a click and as many without"
        if is_first:
            yield f"{rows:,} rows{held} are too few to judge by: it takes {FEWEST_ROWS}{each}."
        return
    if candidate["rmse" if clicks is None else "auc"] is None:
        yield "The rows' weights leave nothing to judge by."
        return
    if spread <= _CONSTANT:
        yield f"It is constant: every row scores {candidate['mean_score']:.4g}."
    elif clicks is not None:
        yield from _against_chance(candidate, is_first)
    elif (candidate["rmse"] if is_first else candidate["rmse_interval"][0]) >= candidate[
        "label_deviation"
    ]:
        yield (
            f"It is no better than a constant: its RMSE is {candidate['rmse']:.4f}, and the "
            f"labels' standard deviation is {candidate['label_deviation']:.4f}."
        )
    if clicks is not None:
        yield from _against_clicks(candidate, limits.max_miscalibration)
    if live is not None:
        yield from _against_live(candidate, live, errors, limits)


def paired_errors(rows: Arrays, is_binary: bool) -> dict[str, float]:
    """How far chance sets the `candidate` and `live` scores' metrics apart, on the same rows."""
    label, share = rows["label"].astype(np.float64), rows["weight"] / rows["weight"].sum()
    scores = rows["candidate"], rows["live"]

    def error(differences: np.ndarray, shares: np.ndarray) -> float:
        return float(np.linalg.norm(shares * (differences - shares @ differences)))

    if not is_binary:
        first, second = (metrics.squared_errors(label, own) for own in scores)
        return {
            "auc": 0.0,
            "loss": error(first - second, share) / (2 * np.sqrt(share @ second) or 1),
        }
    first, second = (metrics.log_losses(label, own) for own in scores)
    classes = [own / (own.sum() or 1) for own in (share * label, share * (1 - label))]
    # DeLong's: each row has its place among the other class.
    variance = sum(
        error(_places(scores[0], other) - _places(scores[1], other), own) ** 2
        for own, other in (classes, classes[::-1])
    )
    return {"auc": math.sqrt(variance), "loss": error(first - second, share)}


def _places(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    _, ranks = np.unique(scores, return_inverse=True)
    return metrics.weight_below(np.bincount(ranks, weights))[ranks]


def sudden_fall(before: Metrics, now: Metrics) -> Iterator[str]:
    """The live model is as it was when it was promoted. If it fails now, the log has changed."""
    if now["rows"] < 2 * FEWEST_ROWS:
        return
    if before.get("auc") and now.get("auc") is not None:
        noise = math.hypot(*(np.ptp(one["auc_interval"]) / (2 * Z) for one in (before, now)))
        if before["auc"] - now["auc"] > max((before["auc"] - 0.5) / 2, _ERRORS * noise):
            yield f"The live version's AUC fell from {before['auc']:.4f} to {now['auc']:.4f} on it."
    if "clicks" not in now:
        if now["rmse"] > _SUDDEN * before["rmse_interval"][1]:
            yield f"The live version's RMSE rose from {before['rmse']:.4f} to {now['rmse']:.4f}."
        return
    rate, usual = now["mean_label"] or 0, (now["mean_score"], before["mean_label"])
    # Rows without any click have no spread of their own.
    expected = math.sqrt(max(usual) * (1 - max(usual)) / now.get("impressions", now["rows"]))
    margin = _ERRORS * max(np.ptp(now["mean_label_interval"] or 0) / (2 * Z), expected)
    if rate + margin < min(usual) / _SUDDEN or rate - margin > max(usual) * _SUDDEN:
        yield f"Its click rate is {rate:.4g}, where the live version expects {usual[0]:.4g}."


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


def lost_outputs(candidate: DataConfig, live: DataConfig) -> Iterator[str]:
    if lost := [name for name in live.label_names[1:] if name not in candidate.label_names[1:]]:
        yield (
            f"It lacks the live version's output {lost[0]!r}. Once callers are ready, give "
            "--allow-changed-inputs."
        )


def _against_chance(candidate: Metrics, needs_proof: bool) -> Iterator[str]:
    auc, (low, high) = candidate["auc"], candidate["auc_interval"]
    if auc + _ERRORS * (auc - low) / Z * (-1 if needs_proof else 1) <= 0.5:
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


def _against_live(
    candidate: Metrics, live: Metrics, errors: Mapping[str, float], limits: Limits
) -> Iterator[str]:
    drop = max(limits.max_auc_drop, _ERRORS * errors["auc"])
    if candidate.get("auc", math.inf) < live.get("auc", 0) - drop:
        yield (
            f"It is worse than the live version: AUC {candidate['auc']:.4f} against "
            f"{live['auc']:.4f}, past --max-auc-drop {limits.max_auc_drop:g}."
        )
    name, text = ("logloss", "log loss") if "logloss" in candidate else ("rmse", "RMSE")
    if candidate[name] > live[name] + max(
        live[name] * limits.max_loss_rise, _ERRORS * errors["loss"]
    ):
        yield (
            f"It is worse than the live version: {text} {candidate[name]:.4f} against "
            f"{live[name]:.4f}, past --max-loss-rise {limits.max_loss_rise:g}."
        )
