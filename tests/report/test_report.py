import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow.core.util.event_pb2 import Event

import normdnn_keras
from normdnn_keras.report.charts import Axis
from normdnn_keras.storage.run_folder import RunFolder
from tests.support import SMALL

COLUMN, VALUE = "<img src=x onerror=alert(1)>", "</td><script>alert({{ 7*7 }})</script>"


class Page(HTMLParser):
    """A page's tags and attributes, and the pieces of text under each heading."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.sections = [], [], {"": []}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip() and self.tags[-1] == "h2":
            self.sections[data] = []
        elif data.strip():
            list(self.sections.values())[-1].append(data.strip())


@pytest.fixture(scope="module")
def marked_up_run(tmp_path_factory):
    """Real labels that depend on one column, whose name and values are HTML."""
    folder, random = tmp_path_factory.mktemp("marked"), np.random.default_rng(0)
    value = random.choice([VALUE, "b", "c"], 4000)
    log = pd.DataFrame({"noise": random.normal(size=4000), COLUMN: value})
    log["rating"] = (2.0 * (value == VALUE) + random.normal(0, 0.1, 4000)).round(3)
    (folder / "log.csv").write_bytes(log.to_csv(index=False).encode() + b"<iframe>,b,1\n")
    settings = SMALL | {"train.loss": "squared", "data.labels": "real", "data.allow_leak": [COLUMN]}
    normdnn_keras.run(folder / "log.csv", folder / "run", label="rating", settings=settings)
    return folder / "run"


def test_a_run_has_every_section_and_fetches_nothing(trained_run):
    page = Page(trained_run / "report.html")
    assert list(page.sections)[1:] == [
        "Quality",
        "Learning curves",
        "Slices",
        "Permutation importance",
        "Vocabulary coverage",
        "Drift",
        "Rows set aside",
    ]
    test = json.loads((trained_run / "metrics.json").read_text())["test"]
    assert page.sections["Quality"].count(f"{test['logloss']:.4f}") == 2
    assert {"ROC", "Calibration"} <= set(page.sections["Quality"])
    assert {"phone", "desktop", "(missing)"} <= set(page.sections["Slices"])
    assert page.tags.count("svg") == 5
    assert [value for name, value in page.attributes if name in ("src", "href")] == ["data:,"]
    assert "nan" not in " ".join(value for name, value in page.attributes if name == "points")


def test_names_values_and_bad_rows_stay_text(marked_up_run):
    page = Page(marked_up_run / "report.html")
    assert not {"script", "img", "iframe"} & set(page.tags)
    assert {COLUMN, VALUE} <= set(page.sections["Slices"])
    assert any("<iframe>" in text for text in page.sections["Rows set aside"])


def test_a_slice_is_named_after_its_own_value(marked_up_run):
    texts = Page(marked_up_run / "report.html").sections["Slices"]
    for value, mean_label in ((VALUE, 2), ("b", 0)):
        _rows, _rmse, _margin, mean = texts[texts.index(value) + 1 :][:4]
        assert float(mean) == pytest.approx(mean_label, abs=0.05)


def test_the_column_that_decides_the_label_is_the_important_one(marked_up_run):
    texts = Page(marked_up_run / "report.html").sections["Permutation importance"]
    decisive, noise = (float(texts[texts.index(name) + 1]) for name in (COLUMN, "noise"))
    assert texts.index(COLUMN) < texts.index("noise")
    assert decisive > 10 * abs(noise)


def test_tensorboard_logs_hold_the_history(trained_run):
    checks = json.loads((trained_run / "model" / "history.json").read_text())["checks"]
    for run, tag, name in (("train", "loss", "train_loss"), ("validation", "auc", "auc")):
        [path] = (trained_run / "tensorboard" / run).glob("*tfevents*")
        events = map(Event.FromString, tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
        logged = {e.step: v.simple_value for e in events for v in e.summary.value if v.tag == tag}
        assert logged == pytest.approx({check["step"]: check[name] for check in checks})


def test_a_report_goes_with_its_model(trained_run, tmp_path):
    with RunFolder(shutil.copytree(trained_run, tmp_path / "run")).open() as folder:
        with folder.building("model", {}):
            assert folder.report.exists()
        assert not folder.report.exists()
        assert not folder.tensorboard.exists()


@pytest.mark.parametrize("values", [[0, 1], [0.5], [0], [0.41231, 0.41239], [-3, 2e9]])
def test_an_axis_spans_its_values(values):
    axis = Axis("", values, 0, 100)
    labels = [float(label) for _, label in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 8
    assert labels[0] <= min(values) <= max(values) <= labels[-1]
    assert (axis.ticks[0][0], axis.ticks[-1][0]) == (0, 100)
