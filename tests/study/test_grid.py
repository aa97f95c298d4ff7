"""Grids, and how their settings meet the user's."""

import pytest

from normdnn_keras.config import to_yaml
from normdnn_keras.errors import NormDNNError
from normdnn_keras.study import built_in_grids
from normdnn_keras.study.grid import load_grid


@pytest.fixture
def grid_of(tmp_path):
    def load(**content):
        (tmp_path / "mine.yaml").write_text(to_yaml(content))
        return load_grid(tmp_path / "mine.yaml")

    return load


@pytest.mark.parametrize("name", built_in_grids())
def test_built_in_variants_differ_and_share_one_preprocessing(name):
    configs = [config for _, config in load_grid(name).configs({})]
    assert len(set(configs)) == len(configs) > 1
    assert len({config.preprocess for config in configs}) == 1


def test_the_papers_tables_agree_where_they_repeat_a_model():
    """Up to the 0.0001 by which its tables 4 and 5 differ."""
    figures = {}
    for table in range(2, 8):
        for variant, config in load_grid(f"normdnn-table-{table}").configs({}):
            name = config.model.name.removeprefix("norm")
            key = (name, repr(config.model.options))
            figures.setdefault(key, []).append(variant.published["Criteo"])
    assert sum(len(found) > 1 for found in figures.values()) >= 10
    assert max(max(found) - min(found) for found in figures.values()) < 0.00011


def test_axes_multiply_the_variants(grid_of):
    variants = [{"name": name, "settings": {"model.name": name}} for name in ("dnn", "deepfm")]
    grid = grid_of(variants=variants, axes={"model.hidden": [[8], [8, 4]]})
    assert [(v.name, c.model.name, c.model.hidden) for v, c in grid.configs({})] == [
        ("dnn, hidden=[8]", "dnn", [8]),
        ("dnn, hidden=[8, 4]", "dnn", [8, 4]),
        ("deepfm, hidden=[8]", "deepfm", [8]),
        ("deepfm, hidden=[8, 4]", "deepfm", [8, 4]),
    ]


def test_a_stated_option_reaches_the_models_that_read_it():
    stated = {"model": {"hidden": [8]}, "train": {"epochs": 2}}
    configs = {v.name: config for v, config in load_grid("nfm-models").configs(stated)}
    assert configs["NFM"].model.hidden == [8]
    assert configs["LR"].train.epochs == 2


def test_the_user_can_replace_what_the_variants_share():
    stated = {"recipe": "default", "model": {"name": "deepfm"}}
    for _, config in load_grid("normdnn-table-2").configs(stated):
        assert (config.model.name, config.model.numeric_embedding) == ("deepfm", "affine")


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"model": {"name": "dnn"}}, "varies model.name"),
        ({"model": {"heads": 4}}, "No model of this grid uses model.heads"),
        ({"model": {"hiden": [4]}}, "No model of this grid uses model.hiden"),
    ],
)
def test_refuses_settings_that_would_be_lost(stated, message):
    with pytest.raises(NormDNNError, match=message):
        load_grid("normdnn-table-6").configs(stated)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({}, "variants or axes"),
        ({"varients": []}, "varients"),
        ({"axes": {"train.epochs": 3}}, "list of values"),
        ({"axes": {f"a{i}": list(range(10)) for i in range(12)}}, "the most is 1,000"),
        ({"variants": [{"name": "a"}, {"name": "a"}]}, "2 variants are called 'a'"),
    ],
)
def test_refuses_a_malformed_grid(grid_of, content, message):
    with pytest.raises(NormDNNError, match=message):
        grid_of(**content)


def test_an_unknown_name_lists_the_grids():
    with pytest.raises(NormDNNError, match="normdnn-table-2"):
        load_grid("table-9")
