"""The commands that use an export: serve and predict."""

from typing import Any

import normdnn_keras
from normdnn_keras.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "serve", _serve, "serve an export over gRPC and REST")
    parser.add_argument("export", metavar="RUN/export")
    parser.add_argument("--name", default="ctr", help="the model's name (default ctr)")
    parser.add_argument("--port", type=int, default=8500, help="for gRPC (default 8500)")
    parser.add_argument("--rest-port", type=int, default=8501, help="for REST (default 8501)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default loopback)"
    )
    parser.add_argument(
        "--engine",
        choices=("docker", "binary", "embedded"),
        help="by default TF Serving's image where Docker runs, and otherwise the embedded server",
    )
    parser.add_argument("--gpu", action="store_true", help="run the network on a GPU")

    parser = options.add_command(commands, "predict", _predict, "score each row of a log")
    parser.add_argument("data", nargs="+", metavar="DATA", help="files, globs or folders")
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--export", metavar="RUN/export", help="score without a server")
    model.add_argument("--endpoint", metavar="URL", help="grpc://HOST:PORT or http://HOST:PORT")
    parser.add_argument(
        "--name", default="ctr", help="the model's name at the endpoint (default ctr)"
    )
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the scores, as CSV or as FILE.parquet"
    )
    parser.add_argument(
        "--key",
        dest="keys",
        metavar="COL",
        action="append",
        default=[],
        help="copy a column beside the scores, as it is written (repeatable)",
    )
    parser.add_argument(
        "--accept",
        metavar="COL",
        action="append",
        default=[],
        help="score although the column is absent or unseen in next to all rows (repeatable)",
    )
    options.add_set(parser, "how these files are written, such as data.encoding=cp1252")
    options.add_beam(parser)


def _serve(**arguments: Any) -> None:
    normdnn_keras.serve(**arguments)


def _predict(**arguments: Any) -> None:
    normdnn_keras.predict(**arguments)
