"""libFM rows of differing length with real values, from the file to the export."""

import numpy as np

import normdnn_keras
from tests.support import SMALL


def test_values_multiply_their_weights_through_to_serving(tmp_path):
    random = np.random.default_rng(0)
    weights, lines, labels = random.normal(size=50), [], []
    for _ in range(4000):
        indices = random.choice(50, random.integers(1, 7), replace=False)
        values = random.random(len(indices)).round(2)
        labels.append(weights[indices] @ values)
        entries = " ".join(f"{i}:{x}" for i, x in zip(indices, values, strict=True))
        lines.append(f"{labels[-1]:.3f} {entries}\n")
    (tmp_path / "rows.libfm").write_text("".join(lines))
    settings = {"train.learning_rate": 0.01, "train.epochs": 20}
    metrics = normdnn_keras.run(
        tmp_path / "rows.libfm", tmp_path / "run", model="fm", settings=settings
    )
    assert metrics["test"]["rmse"] < 0.05
    scores = normdnn_keras.predict(tmp_path / "rows.libfm", export=tmp_path / "run/export")
    assert np.abs(scores - labels).mean() < 0.05


def test_values_on_raw_scales_are_learnt(tmp_path):
    random = np.random.default_rng(0)
    z = random.normal(size=(3000, 3))
    rows = [50_000, 2010, 0] + z * [9000, 4, 1e-4]
    lines = (
        f"{int(y > 0)} 1:{a:.0f} 2:{b:.0f} 3:{c:.6f}\n"
        for y, (a, b, c) in zip(z.sum(1), rows, strict=True)
    )
    (tmp_path / "rows.svm").write_text("".join(lines))
    settings = SMALL | {"train.epochs": 10}
    assert (
        normdnn_keras.run(tmp_path / "rows.svm", tmp_path / "run", settings=settings)["test"]["auc"]
        > 0.95
    )
