"""One self-contained HTML page. It runs no script and fetches nothing."""

import logging
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from normdnn_keras.evaluation.tally import Tally
from normdnn_keras.report import charts
from normdnn_keras.report.charts import Chart, Series
from normdnn_keras.report.names import METRICS
from normdnn_keras.storage.files import replacing
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)


def write_page(
    path: Location,
    title: str,
    facts: Mapping[str, Any],
    *,
    tally: Tally | None = None,
    **sections: Any,
) -> None:
    """Writes the page with those of the template's sections that are given."""
    if tally is not None:
        sections |= {"overall": tally.metrics(), "quality": _quality_charts(tally)}
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("page.html").render(
        title=title, facts=facts, names=METRICS, frame=charts, **sections
    )
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
    logger.info("The report is in %s", path)


def _quality_charts(tally: Tally) -> list[Chart]:
    if not (curve := tally.roc()):
        return []
    chance = Series("Chance", [(0, 0), (1, 1)], "guide")
    roc = Chart(
        "ROC", "False positive rate", "True positive rate", [chance, Series("Model", curve)]
    )
    tenths = tally.calibration()
    points = [(tenth["mean_score"], tenth["mean_label"]) for tenth in tenths]
    bars = [
        Series(
            "", [(tenth["mean_score"], max(end, 0)) for end in tenth["mean_label_interval"]], "bar"
        )
        for tenth in tenths
    ]
    top = max(map(max, points))
    series = [Series("Exact", [(0, 0), (top, top)], "guide"), *bars]
    series.append(Series("Tenths of the rows, by score", points, dots=True))
    return [roc, Chart("Calibration", "Mean score", "Click rate", series)]
