"""Reading and writing JSON Lines, and JSON lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from hf_neurocrf.bulk.chunks import Chunk, Record, Tagged, TextFile, Writer
from hf_neurocrf.bulk.text_column import TEXT, check_unused, find_text_column
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_reading import Records, is_json_document, json_document, parse_json, peek_json
from hf_neurocrf.files.json_text import as_json_list, in_ascii, to_json, with_member
from hf_neurocrf.files.streams import decoding_error, raw_lines
from hf_neurocrf.messages import quoted


@dataclass
class JsonChunk(Chunk):
    """Lines, each of which should be a JSON object."""

    lines: list[str]
    encoding: str

    def parse(self) -> Iterator[Record | NeuroCRFError]:
        return (decoding_error(line, self.encoding) or _parse(line) for line in self.lines)

    def check_unused(self, added: Sequence[str]) -> None:
        for index, record in enumerate(self.records):
            if isinstance(record, dict) and not record.keys().isdisjoint(added):
                check_unused(added, record, self.place(index))

    def with_texts(self, texts: Mapping[int, str]) -> Self:
        changed = super().with_texts(texts)
        changed.lines = [
            with_member(line, self.text_column, changed.records[index][self.text_column]) if index in texts else line
            for index, line in enumerate(self.lines)
        ]
        return changed

    def json_object(self, index: int) -> str:
        """Return the line itself, so that each number keeps its digits. A CR in valid JSON is only white space."""
        return self.lines[index].strip().replace("\r", " ")


def read_json_lines(source: TextFile) -> Iterator[Chunk]:
    """Read an object from each line, or from a list. The first chunk that has fields decides the text's column."""
    (objects, prefix), column = _numbered_objects(source), None
    for group in source.groups(objects, lambda item: len(item[1])):
        numbers, lines = [number for number, _ in group], [line for _, line in group]
        if source.opens_tasks:
            lines = [_opened(line) if '"data"' in line else line for line in lines]
        if column is None and (names := _field_names(lines)):
            column = find_text_column(names, source.text_column, f"{prefix}{numbers[0]}")
        yield JsonChunk(prefix, numbers, [], TEXT if column is None else column, lines, source.encoding)


def _numbered_objects(source: TextFile) -> Records:
    """Return the lines that are not blank. A JSON document is read whole, and its records are rewritten as lines."""
    lines = raw_lines(source.path, "\n", source.encoding)
    head, lines = peek_json(lines, count=1) if source.is_typed else peek_json(lines)
    is_one_line = len(head) == 1 and not source.is_typed
    if not (is_json_document(head) or (is_one_line and _wraps_list(_parse(head[0])))):
        return lines, f"{source.path}:"
    return enumerate(map(to_json, _records(json_document(lines, source.path))), 1), f"{source.path}: record "


def _wraps_list(value: Any) -> bool:
    """An object with other fields too may be a record, and is never unwrapped, since they would be lost."""
    return isinstance(value, dict) and list(map(type, value.values())) == [list]


def _records(document: Any) -> list[Any]:
    """Return the objects of a JSON document. Those of a list of strings have one field, the text."""
    if _wraps_list(document):
        (document,) = document.values()
    if not isinstance(document, list):
        return [document]
    return [{TEXT: text} for text in document] if all(isinstance(each, str) for each in document) else document


def _opened(line: str) -> str:
    """Replace a task by its data, with its id and any annotations. Any other line stays."""
    if not (isinstance(task := _parse(line), dict) and isinstance(task.get("data"), dict)) or TEXT in task:
        return line
    return to_json({name: task[name] for name in ("id", "annotations") if task.get(name)} | task["data"])


def _field_names(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(name for record in map(_parse, lines) if isinstance(record, dict) for name in record))


def _parse(line: str) -> Record | NeuroCRFError:
    try:
        record = parse_json(line.rstrip("\r\n"))
    except NeuroCRFError as error:
        return error
    return record if isinstance(record, dict) else NeuroCRFError(f"expected a JSON object, but found {quoted(record)}")


@dataclass
class JsonLinesWriter(Writer):
    """An object on each line."""

    for_terminal: bool = False

    def encode(self, tagged: Tagged) -> bytes:
        text = "".join(f"{line}\n" for line in self.objects(tagged))
        return (in_ascii(text) if self.for_terminal else text).encode()

    def objects(self, tagged: Tagged) -> Iterator[str]:
        added = [(f", {to_json(name)}: ", values) for name, values in tagged.added.items()]
        for row, index in enumerate(tagged.kept):
            fields = "".join([key + to_json(values[row]) for key, values in added])
            yield f"{tagged.chunk.json_object(index)[:-1]}{fields}}}"


class JsonListWriter(JsonLinesWriter):
    """The same objects, as one list."""

    def write(self, pieces: Iterator[bytes], file: Any) -> None:
        file.writelines(as_json_list(pieces))
