"""TF Serving's gRPC API."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import grpc
import pyarrow as pa

from normdnn_keras.serving import protos, tensors
from normdnn_keras.serving.client.options import ClientOptions, Tls
from normdnn_keras.serving.client.transport import Metadata, Reply
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.status import ServingError


class GrpcTransport:
    """A channel to one server, opened on first use."""

    def __init__(self, endpoint: Endpoint, options: ClientOptions, *, blocking: bool) -> None:
        self._endpoint, self._tls, self._blocking = endpoint, options.tls or Tls(), blocking
        self._headers = tuple((key.lower(), value) for key, value in options.headers.items())
        self._spec = protos.ModelSpec(name=options.name, version_label=options.label)
        if options.version is not None:
            self._spec.version.value = options.version

    @cached_property
    def _channel(self) -> Any:
        api: Any = grpc if self._blocking else grpc.aio
        settings = [
            ("grpc.max_receive_message_length", -1),
            # By default a channel waits up to two minutes before it tries a lost server again.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.enable_http_proxy", int(not self._endpoint.is_loopback)),
        ]
        target = f"dns:///{self._endpoint.address}"
        if not self._endpoint.is_secure:
            return api.insecure_channel(target, settings)
        files = (self._tls.ca, self._tls.key, self._tls.cert)
        credentials = grpc.ssl_channel_credentials(*(path and path.read_bytes() for path in files))
        return api.secure_channel(target, credentials, settings)

    async def metadata(self, timeout: float) -> Metadata:
        request = protos.MetadataRequest(model_spec=self._spec, metadata_field=["signature_def"])
        reply = await self._call("GetModelMetadata", request, protos.MetadataResponse, timeout)
        packed = protos.SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        return Metadata(reply.model_spec.version.value, packed.signature_def)

    async def predict(
        self,
        signature: str,
        inputs: Mapping[str, pa.Array],
        output: str | tuple[str, ...],
        timeout: float,
    ) -> Reply:
        request = protos.PredictRequest(
            model_spec=self._spec, output_filter=tensors.names_in(output)
        )
        request.model_spec.signature_name = signature
        protos_by_name = request.inputs
        for name, array in inputs.items():
            tensors.write(protos_by_name[name], array)
        reply = await self._call("Predict", request, protos.PredictResponse, timeout)
        values = tensors.chosen(output, lambda name: tensors.read(reply.outputs[name]))
        return Reply(values, reply.model_spec.version.value)

    async def close(self) -> None:
        if (channel := vars(self).pop("_channel", None)) is not None:
            closing = channel.close()
            if not self._blocking:
                await closing

    async def _call(self, method: str, request: Any, reply_type: Any, timeout: float) -> Any:
        stub = self._channel.unary_unary(f"/tensorflow.serving.PredictionService/{method}")
        try:
            reply = stub(request.SerializeToString(), timeout=timeout, metadata=self._headers)
            return reply_type.FromString(reply if self._blocking else await reply)
        except grpc.RpcError as error:
            raise ServingError(error.details() or "", error.code()) from None
