"""What every format's reader is given and returns, and how the wanted columns are found among a file's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.data.sentence import AnnotatedText
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import Tiers
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.messages import argument, shortened

WORD_NAMES: Tiers = (("tokens", "words", "token", "word", "form"), ("tokenized_text",))
TAG_NAMES: Tiers = (("ner_tags", "ner_tag", "ner"), ("tags", "labels", "tag", "label"))
GOLD_NAMES: Tiers = (("gold", "gold_tags", "gold_tag", "true", "references"), *TAG_NAMES)
SPAN_NAMES: Tiers = (("spans", "entities"),)
PREDICTED_NAMES: Tiers = (("predicted", "predictions", "prediction", "pred", "predicted_tags", "predicted_tag"),)
SENTENCE_NAMES: Tiers = (("sentence_id", "sent_id", "sentence_idx", "sentence_no", "sid"), ("sentence", "sent"))
IS_OPEN = "_is_binary"  # Prodigy's mark on a record whose spans were judged one by one, and are not all there are
UNNAMED = "unnamed "  # what stands before the number of a document that has no name of its own
_DOCUMENT_NAMES = {whole + part for whole in ("doc", "document", "file") for part in ("", "id", "name")}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(uu)?id|^_(input|task)_hash)$|[a-z]I[Dd]$")


class Role(NamedTuple):
    """A column that the caller wants, such as the words or the tags, and how to find it."""

    name: str
    argument_name: str  # the Python argument that chooses the column; a message passes it through `argument`
    chosen: int | str | None  # the number or name that the caller gave, if any
    usual: Tiers = ()  # the names to look for otherwise
    position: int | None = None  # where the column is in a table that does not name it: from 1, or back from -1
    holds_tags: bool = False


@dataclass(frozen=True)
class Request:
    """The file to read, the columns wanted from it, and the options of `read_corpus`."""

    path: Path
    format: str
    roles: Sequence[Role]
    sentence_column: int | str | None
    unknown_tag: str | None
    scheme: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header: bool | None = None
    keep_all: bool = False
    comments: str | None = None  # empty if the file has none
    offsets: str | None = None
    label_names: Sequence[str] | None = None
    span_keys: tuple[str, ...] | None = None
    span_fields: Sequence[str] = ()  # those in which the first records were found to hold spans
    problems: Problems = field(default_factory=Problems)
    seeks_layers: bool = False  # whether to keep any other column of span tags too, which may hold further spans


class RawSentence(NamedTuple):
    """One sentence, as a reader found it."""

    columns: Mapping[str, list[str]]  # keyed by role; with `keep_all`, the other columns follow under their own names
    prefix: str  # what a message puts before a line or record number, such as "train.txt:"
    numbers: Sequence[int | str]  # the number of each word's line or record
    notes: Mapping[str, Any]
    source: AnnotatedText | None = None
    document: str | None = None  # the name of one that it starts or is in; empty if it starts one that has no name
    marked: Mapping[str, float] | None = None  # as `Sentence` has it


def corpus_roles(columns: Columns) -> list[Role]:
    """Return the roles of a tagged corpus: the word, the tag, any further tags, and then each extra column."""
    if taken := {"word", "tag"} & columns.extra.keys():
        raise NeuroCRFError(f"an extra column cannot be called {min(taken)}")
    tag, *further = columns.tags
    return [
        Role("word", "Columns(word=...)", columns.word, WORD_NAMES, position=1),
        Role("tag", "Columns(tag=...)", tag, TAG_NAMES, position=-1, holds_tags=True),
        *(Role(f"tag {n}", "Columns(tag=...)", column, holds_tags=True) for n, column in enumerate(further, 2)),
        *(Role(name, "Columns(extra=...)", column) for name, column in columns.extra.items()),
    ]


def empty_tag_advice() -> str:
    """Return the remedy for an empty tag, to end an error message with."""
    spelling = argument("Columns(unknown_tag='')")
    return f"pass {spelling} if the word is unlabelled"


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """Drop a column name's case, spaces and punctuation, so that "NER tags" and "ner_tags" compare equal."""
    return re.sub(r"[\W_]", "", name.casefold())


def names_documents(name: str) -> bool:
    """Return whether a column of this name says which document each row is in."""
    return plain_name(name) in _DOCUMENT_NAMES


def named_document(fields: Mapping[str, Any]) -> str | None:
    """Return the name of the document that a record's fields say it is in. A column may give it for each word."""
    for name, given in fields.items():
        value = given[0] if isinstance(given, list) and given else given
        if names_documents(name) and isinstance(value, str | int) and value != "":
            return str(value)
    return None


@lru_cache(maxsize=4096)
def is_among(name: str, *tiers: Tiers) -> bool:
    """Return whether a column name is in any of the tiers, ignoring case, spaces and punctuation."""
    return any(plain_name(name) == plain_name(usual) for group in tiers for tier in group for usual in tier)


def named_column(role: Role, names: Sequence[str], place: str) -> int | None:
    """Return the index, from 0, of the column chosen for a role, or else of the one with a usual name, or else None.

    `names` are the file's column names, and `place` is the file and line that an error starts with.
    """
    if isinstance(role.chosen, int):
        if not 1 <= abs(role.chosen) <= len(names):
            raise NeuroCRFError(
                f"{place}: the {role.name} should be in column {role.chosen}, but the columns are 1 to {len(names)}: "
                f"choose one with {argument(role.argument_name)}"
            )
        return role.chosen - 1 if role.chosen > 0 else role.chosen + len(names)
    if role.chosen and names.count(role.chosen) == 1:
        return names.index(role.chosen)
    tiers = role.usual if role.chosen is None else ((role.chosen,),)
    for tier in tiers:
        found = [index for index, name in enumerate(names) if name and is_among(name, (tier,))]
        exact = [index for index in found if names[index].casefold() in tier]  # "Sentence", and not "Sentence #"
        if len(found := exact if len(exact) == 1 else found) > 1:
            raise NeuroCRFError(
                f"{place}: columns {found[0] + 1} ({names[found[0]]}) and {found[1] + 1} ({names[found[1]]}) could "
                f"each be the {role.name}: say which with {argument(role.argument_name)}"
            )
        if found:
            return found[0]
    return None


def find_columns(roles: Sequence[Role], names: Sequence[str], place: str, free: Sequence[int] = ()) -> list[int]:
    """Return the index of each role's column, or raise if one is missing or two roles share a column.

    A role that is neither chosen nor found by name takes its default position among the `free` columns.
    """
    found: dict[int, str] = {}
    named = [named_column(role, names, place) for role in roles if role.position]
    free = [index for index in free if index not in named]
    for role in roles:
        index = named_column(role, names, place)
        if index is None and role.chosen is None and role.position and abs(role.position) <= len(free):
            index = free[role.position - 1 if role.position > 0 else role.position]
        if index is None:
            # Only the plural names are listed, which keeps the message short.
            sought = role.chosen or " or ".join(name for tier in role.usual for name in tier if name.endswith("s"))
            if any(names):
                remedy = f"choose one of {shortened(', '.join(names), 300)} with {argument(role.argument_name)}"
            else:
                remedy = f"give its number with {argument(role.argument_name)}, or pass {argument('header=True')}"
            raise NeuroCRFError(f"{place}: there is no {role.name} column {sought}: {remedy}")
        if index in found:
            raise NeuroCRFError(
                f"{place}: column {index + 1} of {len(names)} cannot be both the {found[index]} and the {role.name}: "
                "the columns must differ, so check the column options"
            )
        found[index] = role.name
    return list(found)


def other_columns(roles: Sequence[Role], names: Sequence[str], used: Sequence[int]) -> dict[str, int]:
    """Map a name to the index of each column that is not `used`. A missing or taken name gets the column's number."""
    others: dict[str, int] = {}
    for index, name in enumerate(names):
        if index not in used:
            is_free = name and name not in others and all(name != role.name for role in roles)
            others[name if is_free else f"{name or 'column'}{index + 1}"] = index
    return others


def id_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that identify a record, such as "id" and "doc_id"."""
    return {name: value for name, value in fields.items() if _ID_NAME.search(name)}
