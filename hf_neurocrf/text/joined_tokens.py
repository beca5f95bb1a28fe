"""Giving a unit that starts inside a word the tokens that it has in running text.

A tokenizer marks every split word as the start of a word: with a space, with "▁", or by having no "##". The model was
pretrained on "##에서" after "서울", and not on "에서" alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers

from hf_neurocrf.text.splitting import JOINED_PLACES

_SEPARATOR = "\0"
SPACE_MARKS = _BYTE_LEVEL_SPACE, _METASPACE = "Ġ", "▁"


def steps_of(stage: Any) -> Iterator[Any]:
    """Yield the steps of one stage of a tokenizer, such as its normalizer, which may be a `Sequence` of others."""
    if type(stage).__name__ == "Sequence":
        for step in stage:
            yield from steps_of(step)
    elif stage is not None:
        yield stage


def is_byte_level(pre_tokenizer: Any) -> bool:
    return any(isinstance(step, pre_tokenizers.ByteLevel) for step in steps_of(pre_tokenizer))


class JoinedTokens:
    """Spells units as lists of a transformer's tokens.

    Attributes:
        reader: a tokenizer with the same ids and special tokens, which reads what `spell` writes.
    """

    def __init__(self, backend: Tokenizer, unknown: str) -> None:
        self._backend, self._unknown = backend, unknown
        self._added = {token.content for token in backend.get_added_tokens_decoder().values()}
        self._prefix = getattr(backend.model, "continuing_subword_prefix", None) or ""
        self._is_byte_level = is_byte_level(backend.pre_tokenizer)
        self.reader = Tokenizer(models.WordLevel(backend.get_vocab(), unk_token=unknown))
        self.reader.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(_SEPARATOR)
        self.reader.post_processor = backend.post_processor

    def spell(self, units: Sequence[str], places: Sequence[str]) -> list[str]:
        """Return a string for each unit, which holds its tokens. Every unit gets one, if only the unknown token."""
        return [
            _SEPARATOR.join(self.tokens(unit, before if place in JOINED_PLACES else "") or [self._unknown])
            for unit, place, before in zip(units, places, ["", *units], strict=False)
        ]

    def tokens(self, unit: str, before: str = "") -> list[str]:
        """Tokenize a unit. `before` is the unit that it follows with no space between them, if there is one."""
        if unit in self._added:
            return [unit]
        first, *rest = self._pieces(unit) or [""]
        if before:
            first = first.lstrip(_BYTE_LEVEL_SPACE if self._is_byte_level else _METASPACE)
        elif self._is_byte_level and first and not first.startswith(_BYTE_LEVEL_SPACE):
            first = _BYTE_LEVEL_SPACE + first
        # Where the pre-tokenizer would cut the two apart, as at punctuation, the unit starts a word after all.
        if before and self._prefix and len(self._pieces(before[-1] + unit[0])) == 1:
            continued = self._by_model(self._prefix + first)
            if continued and continued[0].startswith(self._prefix) and continued[0] != self._prefix:
                return continued + self._by_model(*rest)
        return self._by_model(first, *rest)

    def _pieces(self, text: str) -> list[str]:
        normalizer, pre_tokenizer = self._backend.normalizer, self._backend.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        return [piece for piece, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]

    def _by_model(self, *pieces: str) -> list[str]:
        """Look tokens up by id, since a model may give an unknown token the text that it stands for."""
        model = self._backend.model
        return [model.id_to_token(token.id) for piece in pieces if piece for token in model.tokenize(piece)]
