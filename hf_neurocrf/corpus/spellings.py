"""How a file spells its tags: as ids, in lower case, or with the position last."""

import logging
import re
from collections.abc import Collection, Mapping

from hf_neurocrf.corpus.roles import Request
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.label_lists import with_position_first
from hf_neurocrf.tags.schemes import LabelError, scheme_of_labels
from hf_neurocrf.tags.spans import parse_tag

logger = logging.getLogger(__name__)

_LIKE_A_SPAN_TAG = re.compile(
    r"[BI][^\w\s]\w+|\w+[^\w\s][BI]|.*=[BI]-.+|(?i:(begin|inside)[\W_].+|.+[\W_](begin|inside))|\(\S+\*|\w+\[\d+\]"
)


def usual_spellings(places: Mapping[str, str], request: Request) -> tuple[dict[str, str], dict[str, str]]:
    """Return the usual spelling of each of a file's good tags, and what is wrong with each of the others.

    `places` says where each tag was first seen.
    """
    if places.keys() == {"_"}:
        raise NeuroCRFError(
            f"{places['_']}: every tag is _, which marks an empty field: "
            f"choose a column with {argument('Columns(tag=...)')}"
        )
    spellings, faults = _named(places, request)
    if (request.scheme or "").lower() != "plain":
        turned = with_position_first(spellings.values())
        spellings = {tag: turned.get(label, label) for tag, label in spellings.items()}
    while True:
        try:
            has_spans = scheme_of_labels(spellings.values(), request.scheme).has_spans
            break
        except LabelError as error:
            faults |= {tag: str(error) for tag, label in spellings.items() if label == error.label}
            spellings = {tag: label for tag, label in spellings.items() if tag not in faults}
    if not request.scheme:
        _warn_of_spellings(spellings, places)
    return {
        tag: label[0].upper() + label[1:] if has_spans and parse_tag(label).prefix else label
        for tag, label in spellings.items()
    }, faults


def _named(tags: Collection[str], request: Request) -> tuple[dict[str, str], dict[str, str]]:
    """Return the name of each tag, and the fault of each that `label_names` lacks."""
    if not request.label_names:
        return {tag: tag for tag in tags}, {}
    names = {name: name for name in request.label_names} | {str(n): name for n, name in enumerate(request.label_names)}
    known = f"{argument('label_names')} has ids 0 to {len(request.label_names) - 1}"
    advice = f"if it marks unlabelled words, name it with {argument('Columns(unknown_tag=...)')}"
    faults = {tag: f"{known}, and not {tag!r}; {advice}" for tag in tags if tag not in names}
    return {tag: names[tag] for tag in tags if tag in names}, faults


def _warn_of_spellings(spellings: Mapping[str, str], places: Mapping[str, str]) -> None:
    """Warn if the labels look like ids, or like span tags in a spelling that we do not know."""
    labels, confirm = set(spellings.values()), f"confirm it with {argument('scheme')} plain"
    if "0" in labels and all(map(str.isdecimal, labels)):
        first = next(iter(places.values()))
        logger.warning(f"{first}: the tags are numbers: name them with {argument('label_names=...')}, or {confirm}")
    for tag, label in spellings.items():
        partners = {re.sub("^B(?=...)", "I", label), re.sub("(?<=...)B$", "I", label)} - {label}  # BPER has IPER
        if not parse_tag(label).prefix and (_LIKE_A_SPAN_TAG.fullmatch(label) or partners & labels):
            logger.warning(
                f"{places[tag]}: {tag!r} is read as a label of its own, and not as a span's start or inside: write "
                f"B-PER or PER-B, choose another column, or {confirm}"
            )
            return
