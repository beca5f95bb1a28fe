"""The choice of the columns that a corpus is read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Columns:
    r"""Says which columns of a file or dataset hold the words, the tags and anything else to read.

    A column is given by its name, or by its number: 1 is the first and -1 the last.

    Args:
        word: the column of the words, or of a text with spans. By default it is found by a usual name, such as
            "tokens" or "text", or else is a table's first, after any that number the rows.
        tag: the column of the tags. By default it is found by a usual name, such as "ner_tags" or "label", or else is
            a table's last. In CoNLL-U it is UPOS. A list of columns gives the spans of them all, which may overlap.
            By default any other column of span tags is read too, unless it holds chunks, predictions or finer types.
        extra: further columns to read into `Sentence.columns`, keyed by the name to give each, such as `{"pos": 2}`.
        unknown_tag: the tag, such as "?", that marks a word left unlabelled. It is read as the empty string.
        sentence: a table's column of sentence ids. A sentence ends where the id changes. By default it is found by a
            usual name, such as "sentence_id"; without one, blank rows end sentences.

    Examples:
        >>> from pathlib import Path
        >>> from hf_neurocrf import Columns, read_corpus
        >>> _ = Path("columns.txt").write_text("Ada B-PER NNP\nleft ? VBD\n")
        >>> read_corpus("columns.txt", Columns(word=1, tag=2, extra={"pos": -1}, unknown_tag="?"))
        [Sentence(words=['Ada', 'left'], tags=['B-PER', ''], columns={'pos': ['NNP', 'VBD']})]
    """

    word: int | str | None = None
    tag: int | str | Sequence[int | str] | None = None
    extra: Mapping[str, int | str] = field(default_factory=dict)
    unknown_tag: str | None = None
    sentence: int | str | None = None

    @property
    def tags(self) -> list[int | str | None]:
        """`tag` as a list of one or more columns."""
        return [self.tag] if self.tag is None or isinstance(self.tag, int | str) else [*self.tag] or [None]
