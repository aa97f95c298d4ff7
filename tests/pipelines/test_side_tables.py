"""Side tables and vectors."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import normdnn_keras
from normdnn_keras import Client, LocalModel, NormDNNError
from normdnn_keras.config import Column, DataConfig
from normdnn_keras.pipelines.features.cells import to_matrix
from normdnn_keras.pipelines.jobs.joining import knows_the_noise
from tests import shop
from tests.serving.servers import ENGINES, http, running
from tests.support import all_rows, encoded, to_cells

LOG = shop.log(3000)[["user_id", "item_id", "click"]]


def test_a_joined_log_is_encoded_as_the_same_log_joined_by_hand(tmp_path):
    items, path = shop.items()[10:], tmp_path / "items.csv"
    items.rename(columns={"item_id": "Item ID"}).to_csv(path, index=False, sep=";")
    joined = encoded(LOG, tmp_path / "joined", label="click", join=path)
    by_hand = encoded(LOG.merge(items, how="left"), tmp_path / "whole", label="click")
    assert joined.fields == by_hand.fields
    for matrix in ("ids", "values"):
        np.testing.assert_array_equal(*(all_rows(x, "train")[matrix] for x in (joined, by_hand)))
    assert joined.summary.unknown_keys == {"items": (~LOG["item_id"].isin(items["item_id"])).sum()}


def test_a_name_that_is_taken_gets_the_tables_in_front_and_the_config_reads_back(tmp_path):
    tables = [tmp_path / "users.csv", tmp_path / "items.parquet"]
    shop.users().to_csv(tables[0], index=False)
    shop.items().rename(columns={"brand": "country"}).to_parquet(tables[1])
    (config := tmp_path / "config.yaml").write_text(
        normdnn_keras.init(LOG, label="click", join=tables)
    )
    sources = {
        c["name"]: c.get("source") for c in yaml.safe_load(config.read_text())["data"]["columns"]
    }
    assert (sources["country"], sources["items.country"]) == ("users", "items")
    assert normdnn_keras.init(LOG, config=config, join=tables[::-1]) == config.read_text()
    data = encoded(LOG, tmp_path / "run", config=config, join=tables)
    assert [f.size for f in data.fields if f.name.endswith("country")] == [5, 6]
    with pytest.raises(NormDNNError, match="items is needed"):
        encoded(LOG, tmp_path / "other", config=config, join=tables[0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([shop.users(), shop.users()[3:4]]), "2 rows whose 'user_id' is '5003'"),
        (shop.users().rename(columns={"user_id": "person"}), "shares no column with the log"),
        (shop.users().assign(user_id=range(300)), "No 'user_id' of the log is in"),
    ],
)
def test_a_table_that_does_not_fit_says_why(table, message, tmp_path):
    with pytest.raises(NormDNNError, match=message):
        encoded(LOG, tmp_path, label="click", join=table)


def test_a_figure_that_was_computed_from_the_labels_is_a_leak(tmp_path):
    rates = LOG.groupby("item_id")["click"].mean().rename("score").reset_index()
    with pytest.raises(NormDNNError, match="'score' of table gives away 'click'"):
        encoded(LOG, tmp_path / "leak", label="click", join=rates)
    allowed = encoded(
        LOG, tmp_path / "run", label="click", join=rates, settings={"data.allow_leak": ["score"]}
    )
    assert "score" in allowed.fields.slots


@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_the_true_rate_and_an_earlier_period_are_no_leak_and_any_count_of_these_labels_is(rate):
    random = np.random.default_rng(0)
    for keys in [100, 5000] * 5:
        count, truth = random.geometric(0.02, keys), random.beta(3, 3 / rate - 3, keys)
        clicks, earlier = random.binomial(count, truth, (2, keys)).astype(float)
        for honest in (truth, earlier / count, earlier, count):
            assert not knows_the_noise(honest, count, clicks, clicks)
        for leak in (clicks, clicks / count, (clicks + 1) / (count + 30)):
            assert knows_the_noise(leak, count, clicks, clicks)


@pytest.mark.parametrize(
    "values",
    [
        ["0.5|-1|2e0", ""],
        ["[0.5, -1.0, 2.0]", "[]"],
        ["[ 0.5 -1.   2. ]", "NULL"],
        [[0.5, -1, 2], None],
        pa.array([[0.5, -1, 2], None], pa.list_(pa.float64(), 3)),
        np.array([[0.5, -1, 2], [np.nan] * 3]),
    ],
)
def test_every_spelling_of_a_vector_gives_the_same_cells(values):
    found = to_cells(values, Column(name="v", role="vector", length=3), DataConfig())
    np.testing.assert_array_equal(to_matrix(found), [[0.5, -1, 2], [np.nan] * 3])


@pytest.mark.parametrize("values", [["1.5|2"], ["1.5|2|x"], [[1.5, 2, 3, 4]]])
def test_a_vector_of_another_length_or_with_text_is_refused(values):
    with pytest.raises(NormDNNError, match="not a list of 3 numbers"):
        to_cells(values, Column(name="v", role="vector", length=3), DataConfig())


@pytest.fixture(scope="module")
def vector_run(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("vectors"), np.random.default_rng(0)
    x = random.normal(1000, 50, (5000, 32))
    click = (x - 1000)[:, :8].sum(axis=1) + random.normal(0, 50, 5000) > 0
    log = pd.DataFrame({"v": list(x), "site": random.choice(["a", "b"], 5000), "click": click})
    metrics = normdnn_keras.run(log, folder, context="v", settings={"model.hidden": [16]}, epochs=8)
    assert metrics["test"]["auc"] > 0.93
    return folder, x[:3].round(2)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_vector_is_learnt_and_is_sent_as_numbers(vector_run, engine):
    folder, x = vector_run
    rows = [{"v": own, "site": "a"} for own in x.tolist()]
    expected = LocalModel(folder / "export").predict([*rows, {"site": "a"}])
    with running(engine, folder / "export") as urls:
        url = f"{urls.rest}/v1/models/ctr"
        found = [
            http.post(f"{url}:predict", json={"instances": rows}).json()["predictions"],
            http.post(
                f"{url}:regress",
                json={"signature_name": "regress", "examples": [*rows, {"site": "a"}]},
            ).json()["results"],
        ]
        for endpoint in urls:
            with Client(endpoint) as client:
                found += [
                    client.predict({"v": x, "site": ["a"] * 3}),
                    client.rank({"v": x[0]}, {"site": ["a"]}),
                ]
        short = [{"v": [0.5, 1.5], "site": "a"}]
        assert http.post(f"{url}:predict", json={"instances": short}).is_error
        assert (
            "takes 32 numbers"
            in http.post(
                f"{url}:regress", json={"signature_name": "regress", "examples": short}
            ).text
        )
    for own in found:
        np.testing.assert_allclose(own, expected[: len(own)], atol=1e-5)
