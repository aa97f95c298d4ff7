"""What the papers' and the BARS benchmark's recipes share.

They state every setting that matters, so that retuning a default leaves them as they are.
docs/papers.md says which of them a source does not give.
"""

from typing import Any

Recipe = tuple[dict[str, Any], dict[str, Any]]
"""A model's options and its training settings. A published one's are over the plain ones."""

PLAIN_MODEL = {
    "embedding_dim": 10,
    "embedding_std": 0.01,
    "numeric_embedding": "product",
    "numeric_norm": "none",
    "categorical_norm": "none",
    "mlp_norm": "none",
    "norm_position": "before",
    "epsilon": 1e-5,
    "hidden": [400, 400, 400],
    "activation": "relu",
    "dropout": 0.0,
    "pooling_norm": "none",
    "pooling_dropout": 0.0,
}
PLAIN_TRAIN = {
    "epochs": 100,
    "batch_size": 1000,
    "loss": "log",
    "reduction": "mean",
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "table_l2": 0.0,
    "table_prior": 0.0,
    "clip_norm": None,
    "monitor": "auc",
    "checks_per_epoch": 1,
    "patience": 2,
    "plateau_factor": 1.0,
    "average_epochs": 0.0,
    "stand_in_rate": 0.0,
    "refit_bias": False,
    "pretrain_fm": False,
}
PLAIN_PREPROCESS = {
    "split": "random",
    "keep_negatives": 1.0,
    "min_count": 1,
    "max_vocabulary": 100_000_000,
    "scaling": "log",
    "click_statistics": False,
}

NORMED: Recipe = (
    {"embedding_dim": None, "embedding_std": 0.001, "epsilon": 0.1},
    {"table_prior": 1000},
)
NORMDNN_TRAIN = {"learning_rate": 1e-4}
NFM_TRAIN = {
    "epochs": 200,
    "batch_size": 128,
    "loss": "squared",
    "reduction": "sum",
    "optimizer": "adagrad",
    "learning_rate": 0.05,
    "monitor": "loss",
    "patience": 5,
}
# Without BatchNorm, Adagrad's first steps at 0.05 wreck a wide layer.
NFM_DEEP_TRAIN = NFM_TRAIN | {"learning_rate": 0.005, "pretrain_learning_rate": 0.05}
NFM_MODEL = {"embedding_dim": 128, "epsilon": 1e-3}

BARS_MODEL = {"embedding_std": 1e-4, "mlp_norm": "batch", "dropout": 0.2}
# BARS's `embedding_regularizer` is twice `table_l2`.
BARS_TRAIN = {"batch_size": 4096, "table_l2": 0.025, "clip_norm": 10.0, "plateau_factor": 0.1}
