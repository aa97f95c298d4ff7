"""How often each id occurs in some rows, and how two such counts differ."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from normdnn_keras.evaluation.slices import id_fields
from normdnn_keras.fields import Field
from normdnn_keras.metrics import weight_below
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import encoded
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, MISSING_ID, UNSEEN_ID
from normdnn_keras.storage.arrays import Arrays

SHIFT, MISSING_CHANGE, UNSEEN_RISE, LABEL_CHANGE = 0.25, 0.05, 0.1, 0.2
"""Past these, and past what chance explains, a difference is an alert."""

_RARELY_KNOWN, _FEW_IDS = 0.5, 100
"""Past that share of unknown cells or that many ids, a field's shares change by nature."""

_ERRORS = 3
_SAMPLE_ROWS = 200_000
_MOST_BINS, _ROWS_PER_BIN = 100, 50


class Profile:
    """The weight of each field's ids, and the labels' mean, in batches of encoded rows."""

    def __init__(self, fields: Sequence[Field], batches: Iterable[Arrays]) -> None:
        self._fields = fields
        self._counts = [np.zeros(field.size) for field in fields]
        self.rows, self._sums, self._labelled = 0, np.zeros(4), True
        for batch in batches:
            self._add(batch)
        weight, squares, labels, label_squares = self._sums.tolist()
        self.size = weight**2 / squares if squares else 1.0
        """As many rows of equal weight would tell as much."""
        self.mean_label = labels / weight if self._labelled and weight else None
        self.label_variance = label_squares / (weight or 1) - (self.mean_label or 0) ** 2

    def missing(self, field: int) -> float:
        """The share of the rows that lack a field."""
        return float(self._counts[field][MISSING_ID] / (self._sums[0] or 1))

    def unseen(self, field: int) -> float:
        """The rare or unseen share of a field's cells, or of a list's entries."""
        return float(self._counts[field][UNSEEN_ID] / (self._counts[field].sum() or 1))

    def shift(self, other: "Profile", field: int) -> float | None:
        """The population stability index of a field's known values, less what chance adds to it."""
        numeric = self._fields[field].kind == "numeric"
        first = MISSING_ID + 1 if numeric else FIRST_TOKEN_ID
        known = np.stack([profile._counts[field][first:] for profile in (self, other)])
        totals = known.sum(axis=1)
        if not totals.all():
            return None
        sizes = totals * [p.size / p._counts[field].sum() for p in (self, other)]
        shares = known / totals[:, None]
        if not numeric:
            shares = shares[:, np.argsort(-shares[0], kind="stable")]
        most = np.clip(sizes.min() // _ROWS_PER_BIN, 2, _MOST_BINS)
        _, bins = np.unique((weight_below(shares[0]) * most).astype(int), return_inverse=True)
        # Half a row in each bin keeps an empty one's logarithm finite.
        before, after = (
            np.bincount(bins, part) + 0.5 / sizes.min() for part in (shares[0], shares[1])
        )
        index = (after - before) @ np.log(after / before)
        return float(max(index - (len(before) - 1) * (1 / sizes).sum(), 0))

    def _add(self, batch: Arrays) -> None:
        ids = batch["ids"]
        weight = batch.get("weight", np.ones(len(ids))).astype(np.float64)
        label = batch.get("label", np.zeros(len(ids))).astype(np.float64)
        self.rows, self._labelled = self.rows + len(ids), "label" in batch
        self._sums += [weight.sum(), weight @ weight, weight @ label, weight @ label**2]
        slots = iter(ids.T)
        for field, counts in zip(self._fields, self._counts, strict=True):
            for _ in range(field.id_slots):
                slot = next(slots)
                np.add.at(counts, slot[slot >= 0], weight[slot >= 0])


class Reference:
    """A run's training rows, from a sample of bounded size.

    No training row holds an unseen id, so that share is taken from the validation rows.
    """

    def __init__(self, data: EncodedData) -> None:
        self._data = data
        self._training = Profile(data.fields, [data.training_sample(_SAMPLE_ROWS)])
        self._valid = Profile(data.fields, data.held_out_sample("valid", _SAMPLE_ROWS))

    def compare(self, new: Profile) -> dict[str, Any]:
        """`mean_label` and each of the `fields` as `[training, new]` pairs, and the `alerts`."""
        training = self._training
        fields = [
            {
                "field": field.name,
                "missing": [training.missing(number), new.missing(number)],
                "unseen": None
                if field.kind == "numeric"
                else [self._valid.unseen(number), new.unseen(number)],
                "shift": training.shift(new, number),
            }
            for number, field in enumerate(self._data.fields)
        ]
        alerts = [*self._label_alerts(new), *self._field_alerts(fields, new)]
        labels = [training.mean_label, new.mean_label]
        return {"mean_label": labels, "fields": fields, "alerts": alerts}

    def _label_alerts(self, new: Profile) -> Iterator[str]:
        before, after = self._training.mean_label, new.mean_label
        if before is None or after is None:
            return
        noise = _noise(self._training.label_variance, self._training, new)
        if abs(after - before) > max(LABEL_CHANGE * abs(before), noise):
            what = "mean label" if self._data.summary.data.labels == "real" else "click rate"
            yield f"The {what} went from {before:.4g} to {after:.4g}."

    def _field_alerts(self, fields: list[dict[str, Any]], new: Profile) -> Iterator[str]:
        config, is_timed = self._data.summary.data, self._data.summary.clock is not None
        sizes = {field.name: field.size for field in self._data.fields}
        judged = id_fields(config) | {c.name for c in config.features if c.role == "number"}

        def exceeds(change: float, pair: list[float], most: float, base: Profile) -> bool:
            mean = sum(pair) / 2
            return change > max(most, _noise(mean * (1 - mean), base, new))

        # The first days of any log have no histories yet.
        built = {one.name for one in config.histories}
        unsettled = {one.name for one in encoded(config) if built.intersection(one.sources)}
        for field in (field for field in fields if field["field"] not in unsettled):
            name, (before, after) = field["field"], field["missing"]
            most = MISSING_CHANGE + before * (1 - before) / 2
            if exceeds(abs(after - before), field["missing"], most, self._training):
                yield f"{name!r}: the missing share went from {before:.1%} to {after:.1%}."
            if name not in judged:
                continue
            before, after = pair = field["unseen"] or [0, 0]
            # In time, ids come and go. Where most are new anyway, more new ones are no news.
            most = UNSEEN_RISE if not is_timed else (1 - before) / 2 + before
            if exceeds(after - before, pair, most, self._valid):
                yield f"{name!r}: the rare or unseen share went from {before:.1%} to {after:.1%}."
            turns_over = is_timed and field["unseen"] and sizes[name] > _FEW_IDS
            is_usual = max(*pair, *field["missing"]) < _RARELY_KNOWN and not turns_over
            if (field["shift"] or 0) > SHIFT and is_usual:
                yield f"{name!r}: its values have shifted, with an index of {field['shift']:.2f}."


def _noise(variance: float, first: Profile, second: Profile) -> float:
    """How far chance alone may set two means apart."""
    return _ERRORS * math.sqrt(max(variance, 0) * (1 / first.size + 1 / second.size))
