"""The cases that time servers, with requests that were serialized beforehand."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, product

import grpc
import numpy as np
import pyarrow as pa

from benchmarks.speed import exports
from benchmarks.speed.bench import CONTEXT, PEERS_SIZE, Bench
from benchmarks.speed.processes import ContenderError
from benchmarks.speed.results import Row, Samples
from normdnn_keras.serving import protos, tensors

CANDIDATES = 500

_USUAL = "the usual export"
_REQUESTS = 32
_IN_FLIGHT = 8
_MEASURES = ("p50 ms", "p99 ms", "requests/s")
_VARIANTS = {
    "default": (None, None, 2),
    "3x400": (None, PEERS_SIZE, None),
    "bfloat16": ("precision=bfloat16", None, None),
    "int8 table": ("table=int8", None, None),
}
"""Each export's setting, its model's, and its target for ranking."""
_AS_IDS, _EVENTS = "sent as ids", 200


def tf_serving(bench: Bench) -> Iterator[Row]:
    """One row and 500 candidates on TF Serving, beside the usual per-column export."""
    table = exports.raw_rows(bench)
    variants = {name: _VARIANTS[name] for name in _VARIANTS if bench.wanted(name)}
    sent = {name: (exports.ours(bench, *own[:2]), table) for name, own in variants.items()}
    sent |= {_AS_IDS: exports.joined(bench), _USUAL: (exports.usual(bench), table)}
    with ExitStack() as stack:
        addresses = {
            n: stack.enter_context(exports.served(f)).address for n, (f, _) in sent.items()
        }

        def loads(names: Iterable[str], rows: int) -> dict[str, Samples]:
            requests = {n: _requests(sent[n][1], rows, rows > 1 and n != _USUAL) for n in names}
            return bench.alternate(
                {n: partial(_load, bench, addresses[n], x) for n, x in requests.items()}
            )

        one_row = loads([name for name in ("default", "3x400", _USUAL) if name in sent], 1)
        ranking = loads(sent, CANDIDATES)
    targets = {name: own[2] for name, own in variants.items()} | {_AS_IDS: 3}
    for work, results, ratios in (
        ("one row", one_row, {"default": 1.5}),
        (f"{CANDIDATES} candidates", ranking, targets),
    ):
        usual = results.pop(_USUAL)
        for (name, ours), measure in product(results.items(), _MEASURES):
            yield Row(f"TF Serving, {work}, {name}", measure, ours, usual, ratios.get(name))


def history(bench: Bench) -> Iterator[Row]:
    """500 candidates and a history of 200 on TF Serving, beside the same with it repeated."""
    export, table = exports.with_history(bench, _EVENTS)
    with exports.served(export) as endpoint:
        requests = partial(_requests, table, CANDIDATES, context=("user", "history"))
        results = bench.alternate(
            {
                name: partial(_load, bench, endpoint.address, requests(rank=rank))
                for name, rank in (("rank", True), ("the history repeated", False))
            }
        )
    for measure in _MEASURES:
        yield Row(f"TF Serving, a history of {_EVENTS}", measure, *results.values(), ratio=3)


def embedded(bench: Bench) -> Iterator[Row]:
    """One row and 500 candidates on the embedded server."""
    table = exports.raw_rows(bench)
    with exports.served(exports.ours(bench), embedded=True) as endpoint:
        load = partial(_load, bench, endpoint.address)
        results = bench.alternate(
            {
                "one row": partial(load, _requests(table, 1, rank=False)),
                f"{CANDIDATES} candidates": partial(load, _requests(table, CANDIDATES, rank=True)),
            }
        )
    for name, samples in results.items():
        yield from (Row(f"Embedded server, {name}", measure, samples) for measure in _MEASURES)


def latencies(call: Callable[[], object], seconds: float) -> np.ndarray:
    """The milliseconds of each call, one after another, for about this long."""
    ticks = [time.perf_counter()]
    while ticks[-1] - ticks[0] < seconds:
        call()
        ticks.append(time.perf_counter())
    return 1000 * np.diff(ticks)


def _requests(
    table: pa.Table, rows: int, rank: bool, context: Collection[str] = CONTEXT
) -> list[bytes]:
    """Requests whose rows share one context. Only `rank` takes it once."""
    requests = []
    for start in range(0, _REQUESTS * rows, rows):
        request = protos.PredictRequest()
        request.model_spec.name = "ctr"
        request.model_spec.signature_name = "rank" if rank else "serving_default"
        for name in table.column_names:
            cells = table[name].chunk(0).slice(start, rows)
            if name in context:
                cells = cells.take([0] * (1 if rank else rows))
            tensors.write(
                request.inputs[name], cells.fill_null(np.nan) if cells.null_count else cells
            )
        requests.append(request.SerializeToString())
    return requests


def _load(bench: Bench, address: str, requests: list[bytes]) -> dict[str, float]:
    """Latency with one request in flight, then throughput with several."""
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        coming = cycle(requests)
        send = partial(latencies, lambda: stub(next(coming), timeout=30))
        try:
            send(bench.seconds / 10)
            p50, p99 = np.percentile(send(bench.seconds / 2), [50, 99])
            with ThreadPoolExecutor(_IN_FLIGHT) as pool:
                threads = list(pool.map(send, [bench.seconds / 2] * _IN_FLIGHT))
        except grpc.RpcError as error:
            raise ContenderError(f"refused the request\n{error}") from None
    rate = sum(1000 / thread.mean() for thread in threads)
    return dict(zip(_MEASURES, (p50, p99, rate), strict=True))
