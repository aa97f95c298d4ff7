import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from normdnn_keras import NormDNNClassifier, NormDNNError
from normdnn_keras.workflow.generated import click_log
from tests.support import SMALL


def test_it_works_in_a_pipeline_with_named_classes_and_survives_a_pickle():
    log, new = click_log(8000).sample(frac=1, random_state=0), click_log(2000, seed=1)
    to_array = FunctionTransformer(np.asarray)
    pipeline = clone(make_pipeline(to_array, NormDNNClassifier(settings=SMALL)))
    labels, expected = np.where(log.pop("click"), "clicked", "ignored"), new.pop("click")
    with pytest.raises(NotFittedError):
        pipeline[-1].predict(new)
    scores = pipeline.fit(log, labels).predict_proba(new)
    assert list(pipeline.classes_) == ["clicked", "ignored"]
    assert roc_auc_score(expected, scores[:, 0]) > 0.62
    assert np.mean(pipeline.predict(new) == "ignored") > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(new), scores)
    with pytest.raises(NormDNNError, match="lacks the column"):
        pipeline.predict(new.iloc[:, :3])


def test_it_takes_two_classes():
    with pytest.raises(NormDNNError, match="y has 3"):
        NormDNNClassifier().fit(click_log(30), np.arange(30) % 3)
