"""`assets.extra`: the schema, a sample request, and warm-up requests for every signature.

The requests are made up, so that no row of the log travels with the export.
"""

import json
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from normdnn_keras.config.data import DataConfig
from normdnn_keras.pipelines.features import histories, requested
from normdnn_keras.serving.inputs import WITH_HISTORY

_WARM_ROWS = (1, 100)


def write_extras(folder: Path, config: DataConfig) -> None:
    folder.mkdir()
    row = {one.name: one.example for one in requested(config)}
    (folder / "schema.json").write_text(
        config.published().model_dump_json(indent=1), encoding="utf-8"
    )
    (folder / "sample_request.json").write_text(json.dumps({"instances": [row]}, indent=1))

    example = tf.train.Example().SerializeToString()
    with tf.io.TFRecordWriter(str(folder / "tf_serving_warmup_requests")) as writer:
        for rows in _WARM_ROWS:
            columns = {name: [value] * rows for name, value in row.items()}
            context = {name: [row[name]] for name in config.context}
            writer.write(_predict_log("serving_default", columns))
            writer.write(_predict_log("encode", columns))
            writer.write(_predict_log("rank", columns | context))
            if sent := {one.name: [one.example] * rows for one in histories(config)}:
                once = {name: sent[name][:1] for name in sent.keys() & config.shared}
                writer.write(_predict_log(WITH_HISTORY["serving_default"], columns | sent))
                writer.write(_predict_log(WITH_HISTORY["rank"], columns | context | sent | once))
            writer.write(_predict_log("examples", {"inputs": [example] * rows}))
            writer.write(_predict_log("rank_examples", {"inputs": [example] * rows}))
        for signature in ("schema", "known"):
            writer.write(_predict_log(signature, {"inputs": [b""]}))
        for signature in ("classify", "regress"):
            log = prediction_log_pb2.PredictionLog()
            request = getattr(log, f"{signature}_log").request
            request.model_spec.signature_name = signature
            request.input.example_list.examples.add()
            writer.write(log.SerializeToString())


def _predict_log(signature: str, inputs: dict[str, list]) -> bytes:
    log = prediction_log_pb2.PredictionLog()
    request = log.predict_log.request
    request.model_spec.signature_name = signature
    for name, values in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
    return log.SerializeToString()
