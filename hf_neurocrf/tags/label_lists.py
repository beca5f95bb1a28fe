"""Lists of labels as people write them: with the position last, as in PER-B, or with fillers such as PAD."""

import re
from collections.abc import Collection, Sequence

from hf_neurocrf.tags.spans import parse_tag

FILLER = "<filler>"
"""The tag of a label that only fills the places between words, and so is on no path."""

_POSITION_LAST = re.compile(r"(?P<type>.+)(?P<separator>[-_])(?P<position>[BIELMSU])", re.IGNORECASE | re.ASCII)
_SURE_NAMES = "pad|padding|unk|cls|sep|bos|eos|ign"
_NAMES = f"{_SURE_NAMES}|unknown|x|start|stop|end|mask|ignore|filler"  # the rest could name a type too
_FILLER = re.compile(rf"[\W_]*({_NAMES})[\W_]*|</?s>|-100|[-_]", re.IGNORECASE)
_SURE_FILLER = re.compile(rf"{_SURE_NAMES}|[\W_]+({_NAMES})[\W_]+|</?s>|-100", re.IGNORECASE)


def usual_tags(labels: Sequence[str], scheme: str | None = None) -> list[str]:
    """Return the tag that each of a model's labels stands for: B-PER for PER-B, and `FILLER` for PAD beside span tags.

    Args:
        labels: the labels.
        scheme: the name of their scheme, if it is known. In IO, PER-B is the name of a type. Beside
            bare types, such as PER, there are fillers only if no scheme is named.
    """
    name, others = (scheme or "").upper(), [label for label in labels if not _FILLER.fullmatch(label)]
    tags = dict(zip(others, others, strict=True)) | ({} if name == "IO" else with_position_first(others))
    typed = [tag for tag in map(parse_tag, tags.values()) if tag.type is not None]
    if name == "PLAIN" or not typed or not all(tag.prefix for tag in typed):  # then X is a label like any other
        return with_fillers(labels, [] if name else bare_fillers(labels))
    return [tags.get(label, FILLER) for label in labels]


def bare_fillers(labels: Sequence[str]) -> list[str]:
    """Return the fillers in a list of O and bare types, such as PER. Any other list has none of these.

    START and the like may be types, unless they are in brackets. X is a filler unless some other label is one
    character too, as among parts of speech.
    """
    others = [label for label in labels if not (_SURE_FILLER.fullmatch(label) or _is_short_filler(label))]
    types = [label for label in others if parse_tag(label).type is not None]
    named = [label for label in types if not _FILLER.fullmatch(label)]
    if len(types) == len(others) or with_position_first(named) or all(parse_tag(label).prefix for label in named):
        return []
    is_tagset = any(len(label) == 1 for label in types)
    return [label for label in labels if label not in others and not (is_tagset and len(label) == 1)]


def _is_short_filler(label: str) -> bool:
    return len(label) == 1 and bool(_FILLER.fullmatch(label))


def with_fillers(labels: Sequence[str], fillers: Collection[str]) -> list[str]:
    """Return the labels with `FILLER` in place of each of `fillers`."""
    return [FILLER if label in fillers else label for label in labels]


def may_have_position_last(tag: str) -> bool:
    """Tell whether a tag is O, or is written as PER-B is."""
    return parse_tag(tag).type is None or bool(_POSITION_LAST.fullmatch(tag))


def with_position_first(tags: Collection[str], evidence: str = "B") -> dict[str, str]:
    """Map PER-B to B-PER, and so on, if every tag but O is written so. Otherwise the result is empty.

    Some tag's position must be among the letters of `evidence`, since SIZE_S and SIZE_L may be names of types.
    """
    typed = {tag for tag in tags if parse_tag(tag).type is not None}
    found = {tag: match for tag in typed if (match := _POSITION_LAST.fullmatch(tag))}
    is_usual = all(parse_tag(tag).prefix for tag in typed)
    if is_usual or len(found) < len(typed) or not any(each["position"].upper() in evidence for each in found.values()):
        return {}
    return {tag: f"{match['position'].upper()}-{match['type']}" for tag, match in found.items()}


def with_position_last(tag: str, like: str) -> str:
    """Write B-PER as PER-B, with the separator that the label `like` has. O stays as it is."""
    (prefix, name), example = parse_tag(tag), _POSITION_LAST.fullmatch(like)
    return f"{name}{example['separator']}{prefix}" if example and prefix and name else tag
