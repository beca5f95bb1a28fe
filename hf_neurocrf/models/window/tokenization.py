"""The window encoder's tokenizer: one token a word, with ids for its spelling and for its columns."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer, models, normalizers
from torch import Tensor

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer, Words, check_columns
from hf_neurocrf.models.window.configuration import UNKNOWN_ID
from hf_neurocrf.models.window.spelling import spelling_feature

SPECIAL_TOKENS = ("[PAD]", "[UNK]")  # at PAD_ID and UNKNOWN_ID

_WORDS_KEPT = 2**16
_LOOKUPS: WeakKeyDictionary[Any, Callable[[str], bytes]] = WeakKeyDictionary()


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

    def check_fits(self, encoder_config: Any) -> None:
        sizes = [1 + len(ids) for ids in [*self._spelling_ids.values(), *self._column_ids.values()]]
        expected = getattr(encoder_config, "vocab_size", 0), list(getattr(encoder_config, "feature_sizes", ()))
        if (self.vocab_size, sizes) != expected:
            raise NeuroCRFError(
                f"this tokenizer, of {self.vocab_size:,} words, is not the one that the model was built with"
            )

    def encode_batch(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]]) -> Mapping[str, Tensor]:
        """By looking each word up, which is many times faster than the general way."""
        by_name = self.columns_by_name(sentences, columns)
        check_columns(by_name, sentences, self.column_names)
        lengths = np.array(list(map(len, sentences)))
        attended = np.arange(lengths.max()) < lengths[:, None]
        own = 1 + len(self._spelling_ids)
        ids = np.zeros((*attended.shape, own + len(self._column_ids)), np.int64)
        looked_up = b"".join(map(self._word_ids, chain.from_iterable(sentences)))
        ids[attended, :own] = np.frombuffer(looked_up, np.int64).reshape(-1, own)
        for index, (name, known) in enumerate(self._column_ids.items(), own):
            if name in by_name:
                ids[attended, index] = list(map(known.get, chain.from_iterable(by_name[name]), repeat(0)))
        mask, table = torch.from_numpy(attended).long(), torch.from_numpy(ids)
        return {"input_ids": table[..., 0], "attention_mask": mask, "word_mask": mask, "feature_ids": table[..., 1:]}

    @property
    def _word_ids(self) -> Callable[[str], bytes]:
        """A word's id and those of its spelling, as int64. It is kept outside the tokenizer, which may be pickled."""
        if self not in _LOOKUPS:
            backend, spelling = self.backend_tokenizer, self._spelling_ids
            features = [(spelling_feature(name), ids) for name, ids in spelling.items()]

            def look_up(word: str) -> bytes:
                found = backend.token_to_id(backend.normalizer.normalize_str(word) if backend.normalizer else word)
                values = [ids.get(feature(word), 0) for feature, ids in features]
                return array("q", [UNKNOWN_ID if found is None else found, *values]).tobytes()

            _LOOKUPS[self] = lru_cache(_WORDS_KEPT)(look_up)
        return _LOOKUPS[self]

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
