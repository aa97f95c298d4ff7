"""Finds the configured columns among a source's."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from normdnn_keras.errors import NormDNNError


def fold(name: str) -> str:
    """What is left of a name without its case, and its way of joining words."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name).casefold())


def bind(
    wanted: Iterable[str], names: Sequence[str], taken: Collection[str] = ()
) -> dict[str, str]:
    """Maps each wanted name to the same among `names`, or else to the only one that folds alike.

    `taken` are other columns' names, which never stand in for a wanted one.
    """
    wanted = list(wanted)
    exact, reserved = set(names), {*wanted, *taken}
    alike: dict[str, list[str]] = {}
    for name in exact - reserved:
        alike.setdefault(fold(name), []).append(name)
    bound = {}
    for name in wanted:
        if name in exact:
            bound[name] = name
        elif len(alike.get(fold(name), ())) == 1:
            (bound[name],) = alike.pop(fold(name))
    return bound


def absent(
    where: str, what: str, name: str, names: Sequence[str], remedy: str = ""
) -> NormDNNError:
    """The error for a column that is not among `names`."""
    if close := difflib.get_close_matches(name, names, n=1, cutoff=0.75):
        remedy = f"Did you mean {close[0]!r}? {remedy}"
    return NormDNNError(f"{where} has no {what} {name!r}. {listing(names)} {remedy}".strip())


def listing(names: Sequence[str]) -> str:
    """A sentence that shows the columns."""
    shown = ", ".join(repr(name[:40]) for name in names[:30])
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    text = f"Its columns are {shown}{more}."
    if len(names) == 1 and (mark := re.search(r"([^\w.-])\1*", names[0])):
        text += f" If {mark[0]!r} separates its cells, " + (
            f"give --set 'data.delimiter=\"{mark[0]}\"'."
            if len(mark[0]) == 1
            else "replace it by a tab: data.delimiter is one character."
        )
    if any(re.fullmatch(r"-?[\d.]+(?:\W.*\d)?", name) for name in names):
        text += " If it has no header, give --preset, or list data.columns with data.header: false."
    return text
