"""The window encoder's tokenizer: one token a word, with ids for its spelling and for its columns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from tokenizers import Encoding, Tokenizer, models, normalizers

from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer, Words
from hf_neurocrf.models.window.spelling import spelling_feature

SPECIAL_TOKENS = ("[PAD]", "[UNK]")  # at PAD_ID and UNKNOWN_ID


class WindowTokenizer(NeuroCRFTokenizer):
    """Also returns `feature_ids`. Pass columns such as POS as `columns={"pos": tags}`; any left out is unknown."""

    @classmethod
    def from_vocabulary(
        cls,
        words: Sequence[str],
        spelling: Mapping[str, Sequence[str]],
        columns: Mapping[str, Sequence[str]],
        lowercase: bool = True,
        text_unit: str = "words",
    ) -> Self:
        """`words` starts with the special tokens. `spelling` and `columns` list each feature's values, from id 1."""
        pad, unknown = SPECIAL_TOKENS
        backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token=unknown))
        if lowercase:
            backend.normalizer = normalizers.Lowercase()
        return cls(
            tokenizer_object=backend,
            pad_token=pad,
            unk_token=unknown,
            split_special_tokens=True,  # a word that holds "[PAD]" is still one word
            model_input_names=["input_ids", "attention_mask"],
            model_max_length=MAX_WORDS,
            text_unit=text_unit,
            # Pairs, because saving sorts a mapping's keys.
            spelling_values=[[name, list(values)] for name, values in spelling.items()],
            column_values=[[name, list(values)] for name, values in columns.items()],
        )

    @cached_property
    def _spelling_ids(self) -> dict[str, dict[str, int]]:
        return _ids(self.init_kwargs["spelling_values"])

    @cached_property
    def _column_ids(self) -> dict[str, dict[str, int]]:
        return _ids(self.init_kwargs["column_values"])

    @property
    def column_names(self) -> list[str]:
        return list(self._column_ids)

    def token_fields(self, encoding: Encoding, words: Words, columns: Mapping[str, Words]) -> dict[str, list[Any]]:
        features = [
            [ids.get(value, 0) for value in map(spelling_feature(name), words)]
            for name, ids in self._spelling_ids.items()
        ]
        for name, ids in self._column_ids.items():
            features.append([ids.get(value, 0) for value in columns[name]] if name in columns else [0] * len(words))
        by_token = [[0 if word is None else values[word] for values in features] for word in encoding.word_ids]
        return super().token_fields(encoding, words, columns) | {"feature_ids": by_token}

    def field_padding(self) -> dict[str, Any]:
        return super().field_padding() | {"feature_ids": [0] * (len(self._spelling_ids) + len(self._column_ids))}


def _ids(features: list[tuple[str, list[str]]]) -> dict[str, dict[str, int]]:
    return {name: {value: index for index, value in enumerate(values, 1)} for name, values in features}
