"""Going on from an earlier run."""

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, UNSEEN_ID, Vocabulary
from normdnn_keras.workflow.generated import click_log
from tests.support import encoded, model_of


@pytest.fixture(scope="module")
def next_day():
    """Other users are the common ones, a site is new, and lists are longer."""
    log = click_log(12_000, seed=1)
    log["user_id"] = 700_000 + (log["user_id"] + 25) % 5000
    log.loc[:999, "site"] = "site-new"
    log.loc[:99, "topics"] = "news|sport|travel|food|games|music|news|sport"
    return log


@pytest.fixture(scope="module")
def unstepped(trained_run, next_day, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm") / "run"
    normdnn_keras.run(next_day, folder, warm_start=trained_run, epochs=0)
    return folder


def vocabulary(run):
    return Vocabulary.load(EncodedData(run / "data").vocabulary)


def test_zero_steps_give_the_old_scores_under_new_ids(trained_run, unstepped, next_day, log_file):
    old, new = vocabulary(trained_run), vocabulary(unstepped)
    ids = dict(zip(new.key, new.id, strict=True))
    assert sum(ids[key] != id_ for key, id_ in zip(old.key, old.id, strict=True)) > 100
    assert new.sizes().sum() > old.sizes().sum()
    before, after = (
        normdnn_keras.predict([log_file, next_day[100:]], export=run / "export")
        for run in (trained_run, unstepped)
    )
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_counts_add_up_and_bucket_edges_stay(trained_run, unstepped):
    old, new = (EncodedData(run / "data") for run in (trained_run, unstepped))
    assert new.summary.fitted["bid"] == old.summary.fitted["bid"]
    counted = new.rows("train") + new.summary.preprocess.history_weight * old.rows("train")
    devices = vocabulary(unstepped).field == 3
    assert vocabulary(unstepped).count[devices].sum() == pytest.approx(counted)


def test_optimizer_state_follows_the_token(trained_run, unstepped):
    def by_embedding(run):
        table = model_of(run).get_layer("embeddings").table.numpy()
        with np.load(run / "model/optimizer.npz") as saved:
            slots = [array for array in saved.values() if array.shape == table.shape]
            return int(saved["step"]), {row.tobytes() for row in np.hstack([table, *slots])}

    (old_step, old_rows), (new_step, new_rows) = by_embedding(trained_run), by_embedding(unstepped)
    assert new_step == old_step > 0
    assert new_rows == old_rows


def test_stale_tokens_expire(trained_run, next_day, tmp_path):
    log = next_day[next_day["site"].isin(["site-new", "site-1"])]
    data = encoded(log, tmp_path, warm_start=trained_run, settings={"preprocess.expire_after": 1})
    assert next(field.size for field in data.fields if field.name == "site") == FIRST_TOKEN_ID + 2
    known = Vocabulary.load(data.vocabulary)
    assert not known.age[known.id > UNSEEN_ID].any()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"split": "time"}, "time"),
        ({"context": ["site"]}, "columns differ"),
        ({"label": "bought"}, "cannot change data.label"),
        ({"model": "deepfm"}, "cannot warm-start a deepfm"),
        ({"settings": {"model.embedding_dim": 4}}, "cannot change model.embedding_dim"),
        ({"settings": {"preprocess.scaling": "log"}}, "cannot change preprocess.scaling"),
    ],
)
def test_changes_that_the_weights_cannot_follow_are_refused(
    trained_run, next_day, tmp_path, options, reason
):
    with pytest.raises(NormDNNError, match=reason):
        log = next_day.assign(bought=next_day["click"].shift(fill_value=0))
        normdnn_keras.run(log, tmp_path / "run", warm_start=trained_run, **options)
    assert not (tmp_path / "run").exists()


def test_weights_that_belong_to_no_token_are_refused(log_file, next_day, tmp_path):
    settings = {"model.pair_buckets": 4096, "train.learning_rate": 0.05}
    normdnn_keras.run(log_file, tmp_path / "first", model="poly2", epochs=1, settings=settings)
    with pytest.raises(NormDNNError, match="no single token"):
        normdnn_keras.run(next_day, tmp_path / "second", warm_start=tmp_path / "first")


def test_a_run_cannot_start_from_itself_or_from_nothing(trained_run, next_day, tmp_path):
    with pytest.raises(NormDNNError, match="needs a new folder"):
        normdnn_keras.run(next_day, trained_run, warm_start=trained_run, overwrite=True)
    with pytest.raises(NormDNNError, match="no run in"):
        normdnn_keras.run(next_day, tmp_path, warm_start=tmp_path / "absent")
