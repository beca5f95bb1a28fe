"""Writing tagged texts for people and their tools: CoNLL columns, Label Studio's tasks, and a page of HTML."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from hf_neurocrf.bulk.chunks import Tagged, Writer
from hf_neurocrf.bulk.json_lines import JsonListWriter
from hf_neurocrf.bulk.text_column import TEXT
from hf_neurocrf.corpus.formats.label_studio import USUAL_STYLE, TaskStyle, as_task
from hf_neurocrf.corpus.highlighting import PAGE_END, highlight, page_start, section
from hf_neurocrf.corpus.roles import id_fields
from hf_neurocrf.corpus.writing import format_sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_text import to_json
from hf_neurocrf.messages import printable
from hf_neurocrf.tags.spans import UNKNOWN


@dataclass
class ConllWriter(Writer):
    """Each word and its tag. There is a column for each path, of unknown tags where fewer are legal."""

    paths: int = 1
    for_terminal: bool = False
    adds_columns = False
    takes_word_tags = True

    def encode(self, tagged: Tagged) -> bytes:
        sentences = []
        for words, paths in tagged.found:
            columns = [words, *paths, *[[UNKNOWN] * len(words)] * (self.paths - len(paths))]
            if self.for_terminal:
                columns = [list(map(printable, cells)) for cells in columns]
            sentences.append(format_sentence(*columns))
        return "".join(sentences).encode()


@dataclass
class HtmlWriter(Writer):
    """A page that shows each text that is not blank, under its place and its ids, with its entities highlighted."""

    has_paths: bool = False
    adds_columns = False

    def encode(self, tagged: Tagged) -> bytes:
        chunk, sections = tagged.chunk, []
        for index, text, found in zip(tagged.kept, tagged.texts, tagged.found, strict=True):
            ids = [f"{name} {value}" for name, value in id_fields(chunk.records[index]).items()]
            paths = [(f"{path['score']:.4f}", path["entities"]) for path in found] if self.has_paths else [("", found)]
            if text.strip():
                versions = [(caption, highlight(text, entities)) for caption, entities in paths]
                sections.append(section(", ".join([chunk.place(index), *ids]), versions))
        return "".join(sections).encode()

    def write(self, pieces: Iterator[Any], file: Any) -> None:
        super().write(chain([page_start("Entities").encode() + next(pieces)], pieces, [PAGE_END.encode()]), file)


@dataclass
class LabelStudioWriter(JsonListWriter):
    """A task for each text that is not blank, with predictions. A record's other fields are the task's data."""

    style: TaskStyle = USUAL_STYLE
    adds_columns = False

    def objects(self, tagged: Tagged) -> Iterator[str]:
        chunk = tagged.chunk
        for index, text, entities in zip(tagged.kept, tagged.texts, tagged.found, strict=True):
            fields = {name: value for name, value in chunk.records[index].items() if name != chunk.text_column}
            if TEXT in fields:
                raise NeuroCRFError(
                    f"{chunk.place(index)}: a task's text would overwrite the field {TEXT!r}: rename it"
                )
            if text.strip():
                yield to_json(
                    as_task(
                        text, (entity | {"label": entity["entity_group"]} for entity in entities), fields, self.style
                    )
                )
