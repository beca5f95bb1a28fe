"""Split words as the ids that a model reads, with no Transformers: one token a word, or a transformer's tokens."""

import os
from array import array
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from threading import Lock
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.text.features.hand_features import ColumnValues, HandFeatures, Words
from hf_neurocrf.text.joined_tokens import JoinedTokens
from hf_neurocrf.text.likely_case import LikelyCase
from hf_neurocrf.text.splitting import NO_TOKENS, PART_COLUMNS, PLACE, Splitting
from hf_neurocrf.text.units import Range
from hf_neurocrf.text.vocabulary import PAD_ID, UNKNOWN_ID

SentenceColumns = Sequence[Mapping[str, Words]]  # by sentence, then by name

_WORDS_KEPT, _LONGEST_KEPT = 2**16, 64

# A call sets its padding and truncation on the backend tokenizer and then encodes, so two threads must not overlap.
BACKEND_LOCK = Lock()
if hasattr(os, "register_at_fork"):  # a worker forked while another thread held the lock would wait for ever
    os.register_at_fork(
        before=BACKEND_LOCK.acquire, after_in_parent=BACKEND_LOCK.release, after_in_child=BACKEND_LOCK.release
    )


class Tokens(NamedTuple):
    """The N tokens of B sentences, one sentence after another."""

    ids: np.ndarray  # (N, 1 + F): each token's id, and its word's hand features
    lengths: np.ndarray  # (B,)
    starts: np.ndarray | None = None  # (N,) true at each word's first token. None if every token is a word.
    types: np.ndarray | None = None  # (N,) `token_type_ids`, if the encoder takes them
    pad_id: int = PAD_ID
    documents: np.ndarray | None = None  # (B,) consecutive sentences with the same number are encoded together

    def attended(self) -> np.ndarray:
        """Return (B, T), true where a padded row has a token."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def select(self, rows: Sequence[int]) -> "Tokens":
        """Return some of the sentences."""
        lengths = self.lengths[rows]
        shifts = self.lengths.cumsum()[rows] - lengths.cumsum()
        return self.take(np.arange(lengths.sum()) + shifts.repeat(lengths), lengths)

    def take(self, positions: np.ndarray, lengths: np.ndarray) -> "Tokens":
        """Return the tokens at these positions, as rows of these lengths."""
        starts, types = (None if values is None else values[positions] for values in (self.starts, self.types))
        return Tokens(self.ids[positions], lengths, starts, types, self.pad_id)

    def joined(self) -> "Tokens":
        """Return the same tokens, with a row for each run of sentences that are encoded together."""
        if self.documents is None:
            return self
        firsts = np.flatnonzero(np.diff(self.documents, prepend=self.documents[0] - 1))
        return self._replace(lengths=np.add.reduceat(self.lengths, firsts), documents=None)

    def by_token(self) -> dict[str, np.ndarray]:
        """Return the inputs that have a value for each token, by their names, without padding."""
        given = {
            "input_ids": self.ids[:, 0],
            "attention_mask": np.ones(len(self.ids)),
            "word_mask": np.ones(len(self.ids)) if self.starts is None else self.starts,
            "token_type_ids": self.types,
            "feature_ids": self.ids[:, 1:] if self.starts is None or self.ids.shape[1] > 1 else None,
        }
        return {name: values for name, values in given.items() if values is not None}

    def model_inputs(self) -> dict[str, np.ndarray]:
        """Return the padded int64 arrays that a model takes, by their names."""
        attended, inputs = self.attended(), {} if self.documents is None else {"document_ids": self.documents}
        for name, values in self.by_token().items():
            filler = self.pad_id if name == "input_ids" else 0
            inputs[name] = np.full((*attended.shape, *values.shape[1:]), filler, np.int64)
            inputs[name][attended] = values
        return inputs


class WordIds:
    """Gives each word one id, and its hand features, for a small encoder."""

    def __init__(self, backend: Tokenizer, hand: HandFeatures, splitting: Splitting) -> None:
        self.hand, self.accepted_columns, self._splitting = hand, list(hand.columns), splitting
        self._known = _KnownWords(backend, hand, splitting)

    def forms(self, words: Words) -> Words:
        """Return a passage's words in the form in which they are looked up."""
        return self._splitting.composed(words)

    def token_ranges(self, text: str) -> list[Range]:
        """Raise, since only a transformer has tokens of its own to split a text into."""
        raise NeuroCRFError(NO_TOKENS)

    def encode(self, sentences: Sequence[Words], columns: SentenceColumns) -> Tokens:
        """Encode sentences. `columns` is empty, or has a mapping for each."""
        hand, by_name = self.hand, columns_by_name(self.accepted_columns, sentences, columns)
        hand.check_columns(by_name, sentences)
        # A row is the word's id, the hand features that depend on the word alone, and then any others.
        own = 1 + len(hand.sizes) - len(hand.gazetteers) - len(hand.columns)
        looked_up = bytearray().join(map(self._known.__getitem__, chain.from_iterable(sentences)))
        ids = np.frombuffer(looked_up, np.int64).reshape(-1, own)
        if others := hand.in_context(sentences, by_name):
            ids = np.column_stack([ids, *(array("q", values) for values in others)])  # quicker than from lists
        return Tokens(ids, np.array(list(map(len, sentences))))


class _KnownWords(dict[str, bytes]):
    """Each word's id and the hand features of it alone, as the bytes of int64 values. It is emptied when it is full."""

    def __init__(self, backend: Tokenizer, hand: HandFeatures, splitting: Splitting) -> None:
        self._backend, self._normalizer, self._hand, self._splitting = backend, backend.normalizer, hand, splitting

    def __missing__(self, word: str) -> bytes:
        form = word if word.isascii() else self._splitting.composed([word])[0]
        found = self._backend.token_to_id(self._normalizer.normalize_str(form) if self._normalizer else form)
        ids = array("q", [UNKNOWN_ID if found is None else found, *self._hand.of_word(form)]).tobytes()
        if len(self) >= _WORDS_KEPT:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = ids
        return ids


class TokenSettings(NamedTuple):
    """What a transformer's tokenizer knows that its backend does not."""

    unknown: str  # the token that stands in for a word that gives none
    pad_id: int
    has_types: bool
    splits_special_tokens: bool


class PieceIds:
    """Gives each word a transformer's tokens, of which there is at least one, and any hand features."""

    def __init__(self, backend: Tokenizer, hand: HandFeatures, splitting: Splitting, settings: TokenSettings) -> None:
        self.hand, self.settings, self._backend, self._splitting = hand, settings, backend, splitting
        self.accepted_columns = list(dict.fromkeys([*hand.columns, *PART_COLUMNS]))

    def forms(self, words: Words) -> Words:
        """Return a passage's words in the form in which they are tokenized."""
        words = self._splitting.composed(words)
        return self._likely_case(words) if self._splitting.restores_case else words

    def token_ranges(self, text: str) -> list[Range]:
        """Return the start and end of each token that the stock tokenizer finds in a text."""
        return self._encodings(self._backend, [text], add_special_tokens=False)[0].offsets

    def encode(self, sentences: Sequence[Words], columns: SentenceColumns) -> Tokens:
        """Encode sentences. `columns` is empty, or has a mapping for each."""
        by_name = dict(columns_by_name(self.accepted_columns, sentences, columns))
        places = take_places(by_name, self.hand)
        self.hand.check_columns(by_name, sentences)
        sentences = list(map(self.forms, sentences))
        if places is None:
            encodings = self._with_every_word(sentences)
        else:
            spelt = list(map(self._joined.spell, sentences, places))
            encodings = self._encodings(self._joined.reader, spelt, is_pretokenized=True)
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)[:, None]
        starts = np.fromiter(chain.from_iterable(word_starts(each.word_ids) for each in encodings), bool)
        if self.hand.names:
            features = [
                row
                for index, (each, words) in enumerate(zip(encodings, sentences, strict=True))
                for row in token_features(self.hand, each.word_ids, words, {k: v[index] for k, v in by_name.items()})
            ]
            ids = np.hstack([ids, np.array(features, np.int64)])
        has_types = self.settings.has_types
        types = np.fromiter(chain.from_iterable(each.type_ids for each in encodings), np.int64) if has_types else None
        return Tokens(ids, np.array(list(map(len, encodings))), starts, types, self.settings.pad_id)

    @cached_property
    def _joined(self) -> JoinedTokens:
        return JoinedTokens(self._backend, self.settings.unknown)

    @cached_property
    def _likely_case(self) -> LikelyCase:
        return LikelyCase(self._backend, self._joined)

    def _with_every_word(self, sentences: Sequence[Words]) -> list[Encoding]:
        """Encode, with the unknown token in place of any word that gives none, such as a zero-width space."""
        encodings = self._encodings(self._backend, list(map(list, sentences)), is_pretokenized=True)
        for index, words in enumerate(sentences):
            if len(present := set(encodings[index].word_ids) - {None}) < len(words):
                whole = [word if position in present else self.settings.unknown for position, word in enumerate(words)]
                encodings[index] = self._encodings(self._backend, [whole], is_pretokenized=True)[0]
        return encodings

    def _encodings(self, backend: Tokenizer, inputs: Sequence[Words], **options: bool) -> list[Encoding]:
        with BACKEND_LOCK:
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = self.settings.splits_special_tokens
            return backend.encode_batch(inputs, **options)


def columns_by_name(names: Sequence[str], sentences: Sequence[Words], columns: SentenceColumns) -> ColumnValues:
    """Regroup each sentence's columns as each column's sentences. Only those among `names` are kept."""
    given = set().union(*columns)
    # No column has the empty string as a value, so it stands for the unknown one.
    return {
        name: [
            values[name] if name in values else [""] * len(words)
            for words, values in zip(sentences, columns, strict=True)
        ]
        for name in names
        if name in given
    }


def take_places(columns: dict[str, Sequence[Words]], hand: HandFeatures) -> Sequence[Words] | None:
    """Remove the columns that splitting makes unless they are hand features, and return the units' places, if any."""
    taken = {name: columns.pop(name, None) for name in PART_COLUMNS if name not in hand.columns}
    return taken.get(PLACE)


def word_starts(word_ids: Sequence[int | None]) -> list[bool]:
    """Tell whether each token is the first of a word, given the word that each belongs to."""
    return [word is not None and word != before for before, word in zip([None, *word_ids], word_ids, strict=False)]


def token_features(
    hand: HandFeatures, word_ids: Sequence[int | None], words: Words, columns: Mapping[str, Words]
) -> list[list[int]]:
    """Return the hand features of each token's word. Those of a special token are 0."""
    in_context = hand.in_context([words], {name: [values] for name, values in columns.items()})
    by_word = [hand.of_word(word) + rest for word, *rest in zip(words, *in_context, strict=True)]
    of_special_token = [0] * len(hand.sizes)
    return [of_special_token if word is None else by_word[word] for word in word_ids]
