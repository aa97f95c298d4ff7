"""TF Serving's REST API."""

import base64
import json
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np
import pyarrow as pa
from google.protobuf import json_format
from grpc import StatusCode

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features.cells import are_vectors, to_matrix
from normdnn_keras.serving import protos, tensors
from normdnn_keras.serving.client.options import ClientOptions, Tls
from normdnn_keras.serving.client.transport import Metadata, Reply
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.status import HTTP_STATUS, ServingError

# Where several codes share a status, the first stands for them. 502 comes from proxies.
_CODES = {status: code for code, status in reversed(HTTP_STATUS.items())} | {
    502: StatusCode.UNAVAILABLE
}


class RestTransport:
    """A pool of connections to one server."""

    def __init__(self, endpoint: Endpoint, options: ClientOptions, *, blocking: bool) -> None:
        self._blocking = blocking
        self._url = f"{endpoint}/v1/models/{quote(options.name, safe='')}"
        if options.version is not None:
            self._url += f"/versions/{options.version}"
        if options.label is not None:
            self._url += f"/labels/{quote(options.label, safe='')}"
        self._http: Any = (httpx.Client if blocking else httpx.AsyncClient)(
            headers=options.headers,
            verify=_ssl_context(options.tls or Tls()),
            trust_env=not endpoint.is_loopback,
        )

    async def metadata(self, timeout: float) -> Metadata:
        reply = await self._call("GET", "/metadata", None, "metadata", timeout)
        signatures = json_format.ParseDict(
            reply["metadata"]["signature_def"], protos.SignatureDefMap(), ignore_unknown_fields=True
        )
        return Metadata(int(reply["model_spec"]["version"]), signatures.signature_def)

    async def predict(
        self,
        signature: str,
        inputs: Mapping[str, pa.Array],
        output: str | tuple[str, ...],
        timeout: float,
    ) -> Reply:
        columns = {name: _to_json(array) for name, array in inputs.items()}
        # The standard library, because a missing number is a bare NaN.
        body = json.dumps({"signature_name": signature, "inputs": columns}, separators=(",", ":"))
        values = (await self._call("POST", ":predict", body, "outputs", timeout))["outputs"]

        def read(name: str) -> np.ndarray:
            own = values[name] if isinstance(values, dict) else values
            if own and isinstance(own[0], str):
                return np.array([value.encode() for value in own], object)
            return np.array(own, np.int64 if name == "ids" else np.float32)

        return Reply(tensors.chosen(output, read), None)

    async def close(self) -> None:
        if self._blocking:
            self._http.close()
        else:
            await self._http.aclose()

    async def _call(
        self, method: str, verb: str, body: str | None, key: str, timeout: float
    ) -> Any:
        """The parsed reply, which must hold `key`."""
        try:
            sent = self._http.request(method, self._url + verb, content=body, timeout=timeout)
            response = sent if self._blocking else await sent
        except httpx.TimeoutException:
            raise ServingError("Deadline exceeded", StatusCode.DEADLINE_EXCEEDED) from None
        except httpx.RequestError as error:
            raise ServingError(str(error) or repr(error), StatusCode.UNAVAILABLE) from None
        try:
            reply = dict(json.loads(response.content))
        except (ValueError, TypeError):
            reply = {}
        if response.status_code == 200 and key in reply:
            return reply
        message = reply.get("error", f"HTTP {response.status_code}, and not from a model server")
        raise ServingError(str(message), _CODES.get(response.status_code, StatusCode.UNKNOWN))


def _ssl_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.cert:
            context.load_cert_chain(tls.cert, tls.key)
    except ssl.SSLError as error:
        raise NormDNNError(f"The TLS files are not a PEM certificate and key: {error}") from None
    return context


def _to_json(array: pa.Array) -> list[Any]:
    array = tensors.plain(array)
    if are_vectors(array):
        return to_matrix(array).tolist()
    if tensors.is_text(array.type):
        try:
            array = array.cast(pa.large_string())
        except pa.ArrowInvalid:
            return [{"b64": base64.b64encode(cell).decode()} for cell in array.to_pylist()]
    return array.to_numpy(zero_copy_only=False).tolist()
