"""The models' options and recipes."""

import pytest

from normdnn_keras.config import ModelConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.models.registry import completed, recipe
from normdnn_keras.workflow.settings import resolve
from tests.models.samples import OPTIONS


@pytest.mark.parametrize("name", OPTIONS)
def test_a_dump_holds_the_models_own_options_and_loads_again(name):
    config = completed(ModelConfig(name=name))
    dump = config.model_dump(mode="json")
    assert set(dump) == {"name", *OPTIONS[name]}
    assert completed(ModelConfig(**dump)) == config


def test_normdnn_is_a_dnn_with_three_normalizations():
    plain, own = (completed(ModelConfig(name=name)).options for name in ("dnn", "normdnn"))
    assert {key: value for key, value in own.items() if value != plain[key]} == {
        "numeric_norm": "variance_only",
        "categorical_norm": "batch",
        "mlp_norm": "variance_only",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "lr", "embedding_dim": 10}, "lr does not use embedding_dim"),
        ({"cin": [8]}, "normdnn does not use cin"),
        ({"name": "dnn", "norm_position": "after"}, "mlp_norm is none"),
        ({"norm_groups": 5}, "no normalization is group"),
        ({"name": "autoint", "dropout": 0.5}, "hidden is empty"),
        ({"name": "final_mlp", "gate_hidden": [8]}, "gate_fields is empty"),
        ({"hidden": []}, "at least one width"),
        ({"hiden": [8]}, "no setting model.hiden"),
        ({"name": "resnet"}, "normdnn"),
    ],
)
def test_refuses_an_option_without_effect(options, message):
    with pytest.raises(NormDNNError, match=message):
        resolve({"model": options})


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, "default") for model in OPTIONS]
    + [(model, "paper") for model in OPTIONS if model not in ("din", "bst", "mmoe", "ple", "esmm")]
    + [(model, "bars") for model in ("normdnn", "dnn", "deepfm", "xdeepfm", "dcn_v2", "final_mlp")],
)
def test_recipes_are_valid_and_leave_no_option_to_a_default(model, name):
    settings = recipe(ModelConfig(name=model), name)
    config = resolve({"model.name": model, "recipe": name}).model
    if name != "default":
        assert config.numeric_embedding == "product"
        assert set(OPTIONS[model]) - {"norm_groups"} == set(settings["model"])


def test_a_recipe_is_the_callers_own_copy():
    recipe(ModelConfig(name="dnn"), "paper")["model"]["hidden"].clear()
    assert recipe(ModelConfig(name="dnn"), "paper")["model"]["hidden"] == [400, 400, 400]


@pytest.mark.parametrize(("model", "name"), [("lr", "bars"), ("lr", "best"), ("svm", "paper")])
def test_refuses_a_recipe_that_does_not_exist(model, name):
    with pytest.raises(NormDNNError, match="There is no"):
        recipe(ModelConfig(name=model), name)
