"""The demo: the whole flow on a generated log."""

import logging
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.client import Client
from normdnn_keras.workflow.commands import run
from normdnn_keras.workflow.generated import click_log

logger = logging.getLogger(__name__)


def demo(out: Path | str | None = None, rows: int = 100_000) -> pd.DataFrame:
    """Generates a log, trains on it, serves the export, and scores new rows over gRPC and REST.

    Args:
        out: A new folder in which to keep the log and the run. By default nothing is kept.
    """
    if rows < 1000:
        raise NormDNNError("The demo needs at least 1,000 rows.")
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(TemporaryDirectory(prefix="normdnn-demo-")))
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise NormDNNError(f"{folder} is not empty. Choose a new folder for the demo.")
        click_log(rows).to_csv(folder / "clicks.csv", index=False)
        logger.info(
            "Generated a log of %s made-up impressions in %s", f"{rows:,}", folder / "clicks.csv"
        )
        context = ("time", "user_id", "device", "site")
        metrics = run(folder / "clicks.csv", folder / "run", label="click", context=context)
        logger.info("Test AUC on the generated log: %.4f", metrics["test"]["auc"])

        from normdnn_keras.serving.embedded import EmbeddedServer

        server = stack.enter_context(EmbeddedServer(folder / "run" / "export"))
        logger.info("Scoring new rows at %s and %s", server.grpc_url, server.rest_url)
        new = click_log(5, seed=1).drop(columns="click")
        scores = {
            name: stack.enter_context(Client(url)).predict(new)
            for name, url in (("ctr (gRPC)", server.grpc_url), ("ctr (REST)", server.rest_url))
        }
        return new.assign(**scores)
