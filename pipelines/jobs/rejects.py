"""The account of the rows that were set aside as malformed."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers import Rejected
from normdnn_keras.storage.files import move, staging
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)


class Rejects:
    """Writes malformed rows to a JSON Lines file, which exists only if there are any."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.accepted: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        path.unlink(missing_ok=True)

    @contextmanager
    def listing(self) -> Iterator[None]:
        """Call `add` within this."""
        with staging(self.path.with_name(f".partial.{self.path.name}")) as self._partial:
            yield
            if self.rejected:
                move(self._partial, self.path)

    def add(self, file: str, lines_before: int, accepted: int, rows: Sequence[Rejected]) -> None:
        """Records one block of a file."""
        self.accepted[file] += accepted
        if not rows:
            return
        self.rejected[file] += len(rows)
        with self._partial.open("a") as output:
            for row in rows:
                line = lines_before + row.line
                record = {"file": file, "line": line, "column": row.column, "reason": row.reason}
                output.write(json.dumps(record | {"text": row.text}) + "\n")
                if file not in self._first:
                    column = "" if row.column is None else f", column {row.column!r}"
                    self._first[file] = f"line {line}{column}: {row.reason}"

    def check(self, most: float) -> None:
        """Fails if more than the share `most` of any file is malformed.

        A single bad row, such as the last line of a log that was still being written, passes.
        """
        for file, count in self.rejected.items():
            total = count + self.accepted[file]
            if count > most * total and (count > 1 or most == 0 or total == 1):
                raise NormDNNError(
                    f"{count:,} of the {total:,} rows of {file} are malformed, which is past "
                    f"data.max_bad_share ({most:.2%}). They are listed in {self.path}. "
                    f"The first is {self._first[file]}"
                )
        if self.rejected:
            logger.warning(
                "Set %s malformed rows aside in %s", f"{self.rejected.total():,}", self.path
            )
