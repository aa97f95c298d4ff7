"""Encoding distinct cells gives what the graph gives for whole rows."""

import numpy as np
import pytest

from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.jobs.block_encoder import BlockEncoder
from normdnn_keras.workflow.generated import click_log
from tests.support import encoded


@pytest.mark.parametrize("history", [None, "user_id:ad_id"])
def test_any_selection_of_rows_is_encoded_as_whole_rows_are(tmp_path, history):
    """The context has only float16 statistics, and the other columns need float32."""
    settings = {"preprocess.scaling": "log", "data.pairs": [], "data.matches": []}
    options = {"context": ["site"], "history": history, "split": "time", "settings": settings}
    data = encoded(click_log(3000), tmp_path, **options)
    config, raw, graph = data.summary.data, data.raw_sample(), Encoder(data.transform)
    by_name = {field.name: field for field in data.fields}
    fields = {one.name: [by_name[n] for n in one.field_names] for one in features.encoded(config)}
    encoder = BlockEncoder(graph, config, fields, np.float32)
    cells = {name: raw[name].dictionary_encode() for name in raw.column_names}
    expected, none = graph.model_inputs(raw), np.zeros(0, int)
    for selections in ([np.array([7, 2, 7]), none, np.arange(100)], [none]):
        for rows, found in zip(selections, encoder(cells, selections), strict=True):
            for name, whole in expected.items():
                np.testing.assert_allclose(found[name], whole[rows], 1e-6, strict=True)
