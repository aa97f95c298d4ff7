"""What pages and the terminal call the split, and each metric in the order that they show."""


def split_text(split: dict) -> str:
    """What `metrics.json` says of the split, as a phrase."""
    by = {"files": "by the given files", "random": "at random"}.get(split["by"])
    given = "".join(f", with the {name} rows given" for name in split["files"]) * (
        split["by"] != "files"
    )
    return (by or f"by time ({split['time']!r}), so the figures forecast the next period") + given


METRICS = {
    "auc": "AUC",
    "group_auc": "Group AUC",
    "logloss": "Log loss",
    "rmse": "RMSE",
    "normalized_entropy": "Normalized entropy",
    "predicted_over_observed": "Predicted / observed",
    "mean_score": "Mean score",
    "mean_label": "Mean label",
}
