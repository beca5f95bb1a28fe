"""Redacting a file, which is tagging it with each record's text replaced."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_neurocrf.bulk.chunks import Chunk, Tagged, Writer
from hf_neurocrf.bulk.settings import TRIAL_TEXT, Settings
from hf_neurocrf.corpus.annotated_texts import sentence_from_text
from hf_neurocrf.corpus.roles import is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.messages import argument

REDACTED = "redacted"
_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class RedactionSettings(Settings):
    """Which model to open, and as `options`, the arguments of its `Redactor`."""

    entities_column: str = REDACTED
    may_lack_header: bool = False  # as a table may whose column was chosen by number
    hides_text = True

    @cached_property
    def entity_keys(self) -> tuple[str, ...]:
        return "start", "end", "entity_group"

    def function(self, writer: Writer) -> Callable[[list[str]], list[Any]]:
        from hf_neurocrf.inference.taggers import open_tagger  # which loads numba, as `--help` need not
        from hf_neurocrf.runtime.redaction.redactor import Redactor

        redactor = Redactor(open_tagger(self.model, self.device, self.revision), **self.options)
        redactor(TRIAL_TEXT)
        return redactor

    def tagged(self, chunk: Chunk, kept: list[int], texts: list[str], found: list[Any], writer: Writer) -> Tagged:
        """Leave nothing of the texts. A writer that shows entities in place gets the masks as those."""
        if self.may_lack_header and not (
            _COLUMN_NAME.fullmatch(chunk.text_column) or is_among(chunk.text_column, TEXT_NAMES)
        ):
            raise NeuroCRFError(
                "the first row is not masked, and may not be a header: add a header row, or if it has one, give "
                f"{argument('text_column=...')} the column's name"
            )
        masked, masks = [each.text for each in found], [each.masks for each in found]
        shown: list[Any] = list(map(_as_word_tags, masked, masks)) if writer.takes_word_tags else masks
        added = {self.entities_column: [each.redacted for each in found]} if writer.adds_columns else {}
        return Tagged(
            chunk.with_texts(dict(zip(kept, masked, strict=True))), kept, masked, shown, added, self.entity_keys
        )


def _as_word_tags(text: str, masks: list[dict[str, Any]]) -> tuple[Any, list[Any]]:
    sentence = sentence_from_text(text, masks)
    return sentence.words, [sentence.tags]
