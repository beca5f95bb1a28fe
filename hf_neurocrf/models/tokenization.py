"""A backbone's tokenizer, made to say where words begin.

The two private hooks of Transformers that the package overrides, `_encode_plus` and `_pad`, are both here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import AddedToken, Encoding, Tokenizer, normalizers
from torch import Tensor
from transformers import AutoTokenizer, BatchEncoding, TokenizersBackend

from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.privacy import PrivateByDefault, tokenizer_holds_words
from hf_neurocrf.hub.push import take_push
from hf_neurocrf.hub.saving import finish_save, staged
from hf_neurocrf.hub.shim import reference, write_shim
from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.models.token_offsets import point_into_text
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.text.features.hand_features import ColumnValues, HandFeatures, Words
from hf_neurocrf.text.joined_tokens import JoinedTokens, is_byte_level, steps_of
from hf_neurocrf.text.saved_splitting import format_1_settings, saved_splitting
from hf_neurocrf.text.splitting import PART_COLUMNS, SplitText, Splitting
from hf_neurocrf.text.token_ids import (
    BACKEND_LOCK,
    PieceIds,
    TokenSettings,
    WordIds,
    columns_by_name,
    take_places,
    token_features,
    word_starts,
)

_SPLITTING = "text_splitting"  # the key of the saved setting, which is empty until one is chosen
_ARRAYS = {"teacher_scores", "tag_weights", "ruled_out"}  # since lists of so many numbers are slow to collate


class NeuroCRFTokenizer(PrivateByDefault, TokenizersBackend):
    """A transformer's fast tokenizer that also returns `word_mask`, which is true at each word's first token.

    Make one with `from_encoder_pretrained`, and open a saved one with `from_pretrained` or `AutoTokenizer`.

    - Every word gets a token, if only the unknown one.
    - Raw text is first split into words, so that it gets the ids that its words got in training. Offsets point
      into the text as given.
    - For a model with hand features it also returns `feature_ids`. Pass columns such as POS as
      `columns={"pos": tags}`. A column that is left out counts as unknown.

    Examples:
        >>> from hf_neurocrf import NeuroCRFTokenizer
        >>> tokenizer = NeuroCRFTokenizer.from_encoder_pretrained("distilbert/distilbert-base-uncased")
        >>> sum(tokenizer(["Ada", "Okafor", "left"], is_split_into_words=True)["word_mask"])
        3
    """

    # Do not define __init__ here or in a subclass: Transformers would then reload the tokenizer with an empty
    # vocabulary. Settings are kept in `init_kwargs`, which Transformers saves.

    @classmethod
    def from_encoder_pretrained(cls, name_or_dir: str | Path, text_unit: str | None = None, **kwargs: Any) -> Self:
        """Load a transformer's own tokenizer, and set it up for split words.

        Args:
            name_or_dir: the transformer's Hub id or folder.
            text_unit: what raw text is split into: "words", as by default, or another unit of `Splitting`.
            **kwargs: arguments of `AutoTokenizer.from_pretrained`, such as `revision`.

        Raises:
            NeuroCRFError: if the checkpoint has no fast tokenizer.
        """
        tokenizer = AutoTokenizer.from_pretrained(name_or_dir, **kwargs)
        if not isinstance(tokenizer, cls):
            tokenizer = cls.wrap(tokenizer)
            _prepend_space_if_byte_level(tokenizer.backend_tokenizer)
        if text_unit:
            tokenizer.splitting = replace(tokenizer.splitting.overruled(text_unit), marks_places=text_unit != "words")
        return tokenizer

    @classmethod
    def wrap(cls, tokenizer: Any) -> Self:
        """Make a tokenizer that gives split words exactly the ids that a stock `tokenizer` gives them.

        Raises:
            NeuroCRFError: if `tokenizer` is not a fast one, or has no vocabulary.
        """
        if not isinstance(tokenizer, TokenizersBackend):
            raise NeuroCRFError(
                f"{type(tokenizer).__name__} is not a fast tokenizer, so it cannot tell where words begin"
            )
        if not tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens):
            raise NeuroCRFError(f"{tokenizer.name_or_path} holds no tokenizer: save one beside the model")
        return cls(
            tokenizer_object=tokenizer.backend_tokenizer,
            model_input_names=tokenizer.model_input_names,
            model_max_length=tokenizer.model_max_length,
            padding_side="right",
            text_splitting={},
            **tokenizer.special_tokens_map | {"pad_token": tokenizer.pad_token or tokenizer.eos_token},
        )

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        """Save the tokenizer in a folder, and return its files' paths. A save that fails leaves the old files whole.

        The other arguments, such as `push_to_hub`, are those of a stock tokenizer's `save_pretrained`.
        """
        # Without this, a process that has not imported our package would silently load a plain tokenizer.
        self.init_kwargs["auto_map"] = {"AutoTokenizer": [None, reference(type(self).__name__)]}
        folder = Path(save_directory)
        push = take_push(kwargs, folder)
        with staged(folder) as draft:
            write_shim(draft)
            written = super().save_pretrained(draft, *args, **kwargs)
        if push:
            self.push_to_hub(**push)
        return tuple(str(folder / Path(path).relative_to(draft)) for path in written)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Open the tokenizer of a saved NeuroCRF, by folder or Hub id. Other arguments are a stock tokenizer's."""
        finish_save(Path(pretrained_model_name_or_path, kwargs.get("subfolder") or ""))
        tokenizer = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        _keep_first_letters(tokenizer.backend_tokenizer)  # a save in format 1 trims them
        return tokenizer

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing. `trust_remote_code=True` calls this, and the stock method would make saves copy our source."""

    @property
    def holds_training_words(self) -> bool:
        """Whether it holds a gazetteer, or training words or parts of them, so that a push is private by default."""
        return tokenizer_holds_words(type(self).__name__, self.init_kwargs)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Give this tokenizer `text_splitting` and the settings of its hand features, which it saves, and return it."""
        self.init_kwargs.update(settings)
        for cached in ("word_features", "_splitting", "_ids"):
            self.__dict__.pop(cached, None)
        return self

    @property
    def splitting(self) -> Splitting:
        """How raw text is split. Assign another to change that, and it is saved with the tokenizer."""
        return self._splitting

    @splitting.setter
    def splitting(self, splitting: Splitting) -> None:
        self.with_settings({_SPLITTING: splitting.to_dict()})

    @cached_property
    def _splitting(self) -> Splitting:
        return saved_splitting(self._saved_splitting(), self.backend_tokenizer)

    def _saved_splitting(self) -> Mapping[str, Any]:
        unit = self.init_kwargs.get("text_unit", "words")
        if _SPLITTING not in self.init_kwargs:  # it was saved in format 1
            return format_1_settings(unit)
        return {"unit": unit} | self.init_kwargs[_SPLITTING]

    def splitting_for(self, config: Any) -> Splitting:
        """Return how to split text for the model of a `NeuroCRFConfig`: as this tokenizer was told to, or it asks."""
        saved = self._saved_splitting()
        if not (self.init_kwargs.get(_SPLITTING) or "text_unit" in self.init_kwargs):
            saved = config.splitting or (format_1_settings("words") if config.format_version == 1 else saved)
        return saved_splitting(saved, self.backend_tokenizer, OUTSIDE in config.tags)

    @cached_property
    def word_features(self) -> HandFeatures:
        """The hand features, which say what each column of `feature_ids` means."""
        return HandFeatures(self.init_kwargs)

    @property
    def returns_features(self) -> bool:
        """Whether the tokenizer's output has `feature_ids`."""
        return bool(self.word_features.names)

    @property
    def column_names(self) -> list[str]:
        """The names of the columns, such as "pos", that the model can be given beside the words."""
        return list(self.word_features.columns)

    @property
    def accepted_columns(self) -> list[str]:
        """`column_names`, and the columns that `split` may make. A transformer's tokens show a unit's place."""
        return list(dict.fromkeys([*self.column_names, *PART_COLUMNS]))

    def fits(self, config: Any) -> bool:
        """Tell whether this tokenizer's sizes suit the model of a `NeuroCRFConfig`. If not, it is another model's."""
        encoder = config.text_config
        if isinstance(encoder, WordConfig):
            return False
        has_room = self.vocab_size <= getattr(encoder, "vocab_size", inf)  # the embedding table may have spare rows
        return has_room and self.word_features.sizes == list(config.feature_sizes)

    def split(self, text: str, splitting: Splitting | None = None) -> SplitText:
        """Split a raw text into the units and the passages that the model reads, as the pipeline does.

        Args:
            text: the text.
            splitting: how to split it, if not as `self.splitting` says.
        """
        return (splitting or self.splitting).split(text, self.token_ranges)

    def token_ranges(self, text: str) -> list[tuple[int, int]]:
        """Return the start and end of each token that the transformer's stock tokenizer finds in a text."""
        return self._ids.token_ranges(text)

    @cached_property
    def _ids(self) -> PieceIds | WordIds:
        return self.new_ids(self.splitting)

    def new_ids(self, splitting: Splitting) -> PieceIds | WordIds:
        """Make what tagging uses to give split words the ids that a call gives them. It needs no Transformers."""
        has_types, unknown = "token_type_ids" in self.model_input_names, str(self.unk_token or self.pad_token)
        settings = TokenSettings(unknown, self.pad_token_id or 0, has_types, bool(self.split_special_tokens))
        return PieceIds(self.backend_tokenizer, self.word_features, splitting, settings)

    def encode_words(
        self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]], **kwargs: Any
    ) -> BatchEncoding:
        """Encode sentences that are already split into words.

        Args:
            sentences: each a list of words.
            columns: for each sentence, its columns by name. Any that the model does not take are left out.
            **kwargs: other arguments of a call to the tokenizer, such as `padding`.
        """
        by_name = self.columns_by_name(sentences, columns)
        return self([list(words) for words in sentences], is_split_into_words=True, columns=by_name, **kwargs)

    def columns_by_name(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]]) -> ColumnValues:
        """Regroup each sentence's columns as each column's sentences, as a call to the tokenizer takes them."""
        return columns_by_name(self.accepted_columns, sentences, columns)

    def encode_batch(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]]) -> Mapping[str, Tensor]:
        """Encode split sentences, each with a mapping of its columns, as one padded batch of tensors for the model."""
        return self.encode_words(sentences, columns, padding=True, return_tensors="pt")

    def _token_fields(self, encoding: Encoding, words: Words, columns: Mapping[str, Words]) -> dict[str, list[Any]]:
        """Return one sentence's `word_mask` and, if the model has hand features, its `feature_ids`."""
        fields: dict[str, list[Any]] = {"word_mask": list(map(int, word_starts(encoding.word_ids)))}
        if self.returns_features:
            fields["feature_ids"] = token_features(self.word_features, encoding.word_ids, words, columns)
        return fields

    def _encode_plus(  # type: ignore[override]
        self,
        text: Any,
        text_pair: Any = None,
        is_split_into_words: bool = False,
        return_tensors: Any = None,
        columns: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        if text_pair is not None:
            raise NeuroCRFError("a tagger takes one text, not a pair")
        if is_split_into_words and isinstance(text, str):
            raise NeuroCRFError("with is_split_into_words=True, give a list of words")
        first = (text[0] if text else "") if is_split_into_words else text
        batched = not isinstance(first, str)  # a single input is a string, or a list that starts with one
        texts = text if batched else [text]
        if not is_split_into_words and not all(isinstance(item, str) for item in texts):
            raise NeuroCRFError(
                "expected a string or a list of strings; for lists of words, pass is_split_into_words=True"
            )
        sentences, ranges = texts, None
        columns = {name: values if batched else [values] for name, values in (columns or {}).items()}
        if not is_split_into_words:
            split = [self.split(item) for item in texts]
            sentences, ranges = [each.words for each in split], [each.ranges for each in split]
            columns = {**self.columns_by_name(sentences, [each.columns for each in split]), **columns}
        places = take_places(columns, self.word_features)
        self.word_features.check_columns(columns, sentences)
        sentences = list(map(self._ids.forms, sentences))

        # The model takes rows of any length, so the warning about long ones would mislead.
        options = kwargs | {"is_split_into_words": True, "verbose": False}
        with BACKEND_LOCK:
            if places is None:
                encoded = self._encode_every_word(sentences, options)
            else:
                encoded = self._encode_joined(sentences, places, options)
        data = dict(encoded)
        for row, (encoding, index) in enumerate(_rows(encoded)):
            fields = self._token_fields(
                encoding, sentences[index], {name: values[index] for name, values in columns.items()}
            )
            for name, values in fields.items():
                data.setdefault(name, []).append(values)
            if ranges is not None:
                stock_tokens = None if places is None else self.token_ranges(texts[index])
                point_into_text(encoding, sentences[index], ranges[index], stock_tokens)
                if "offset_mapping" in data:
                    data["offset_mapping"][row] = encoding.offsets
        if not batched and return_tensors is None and "overflow_to_sample_mapping" not in data:
            data = {name: values[0] if isinstance(values[0], list) else values for name, values in data.items()}
        return BatchEncoding(data, encoded.encodings, tensor_type=return_tensors)

    def _encode_joined(self, sentences: Sequence[Words], places: Sequence[Words], options: dict[str, Any]) -> Any:
        """Encode units of which some follow the one before with no space."""
        speller, reader = self._joined_tokens
        reader.padding_side, reader.truncation_side = self.padding_side, self.truncation_side
        return reader._encode_every_word(list(map(speller.spell, sentences, places)), options)

    @cached_property
    def _joined_tokens(self) -> tuple[JoinedTokens, "NeuroCRFTokenizer"]:
        speller = JoinedTokens(self.backend_tokenizer, str(self.unk_token or self.pad_token))
        settings = {"model_input_names": self.model_input_names, "model_max_length": self.model_max_length}
        return speller, NeuroCRFTokenizer(tokenizer_object=speller.reader, **settings, **self.special_tokens_map)

    def _encode_every_word(self, sentences: Sequence[Words], options: dict[str, Any]) -> BatchEncoding:
        """Encode, with the unknown token in place of any word that gives none, such as a zero-width space."""
        encoded = super()._encode_plus([list(words) for words in sentences], **options)
        missing = set()
        for encoding, index in _rows(encoded):
            present = set(encoding.word_ids)
            missing |= {word for position, word in enumerate(sentences[index]) if position not in present}
        if not missing:
            return encoded
        # A word may also be missing because it was truncated, so each is encoded alone to see if it gives a token.
        alone = super()._encode_plus(
            [[word] for word in missing], is_split_into_words=True, add_special_tokens=False, verbose=False
        )
        stand_ins = {
            word: self.unk_token or self.pad_token
            for word, ids in zip(missing, alone["input_ids"], strict=True)
            if not ids
        }
        return super()._encode_plus([[stand_ins.get(word, word) for word in words] for words in sentences], **options)

    def _pad(self, encoded_inputs: Any, padding_side: str | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        padded = super()._pad(encoded_inputs, padding_side=padding_side, **kwargs)
        fillers = {"word_mask": 0, "feature_ids": [0] * len(self.word_features.sizes)}
        for name, value in [("allowed_tags", True), ("outer_tags", NO_TAG)]:
            if len(padded.get(name, ())):
                fillers[name] = np.full(np.shape(padded[name][0]), value).tolist()
        for name, filler in fillers.items():
            if name in padded:
                values, padding = list(padded[name]), [filler] * (len(padded["input_ids"]) - len(padded[name]))
                padded[name] = padding + values if (padding_side or self.padding_side) == "left" else values + padding
        for name in _ARRAYS & padded.keys():
            array = np.asarray(padded[name])
            ends = 0, len(padded["input_ids"]) - len(array)
            ends = ends[::-1] if (padding_side or self.padding_side) == "left" else ends
            padded[name] = np.pad(array, [ends, *[(0, 0)] * (array.ndim - 1)])
        return padded


def _rows(encoded: BatchEncoding) -> list[tuple[Encoding, int]]:
    """Return each row's encoding, with the index of the sentence that it came from."""
    encodings = encoded.encodings or []
    return list(zip(encodings, encoded.get("overflow_to_sample_mapping", range(len(encodings))), strict=True))


def _prepend_space_if_byte_level(backend: Tokenizer) -> None:
    """Put a space before each word for byte-level BPE, which knows a word's start by the space that splitting removed.

    A normalizer adds it once for each word. `add_prefix_space` would add it to every piece of some tokenizers' words.
    """
    if is_byte_level(backend.pre_tokenizer):
        for token in backend.get_added_tokens_decoder().values():
            if token.special and token.normalized:  # such a token would get the space too
                edges = {"single_word": token.single_word, "lstrip": token.lstrip, "rstrip": token.rstrip}
                backend.add_special_tokens([AddedToken(token.content, normalized=False, special=True, **edges)])
        existing = [backend.normalizer] if backend.normalizer else []
        backend.normalizer = normalizers.Sequence([*existing, normalizers.Prepend(" ")])
        _keep_first_letters(backend)


def _keep_first_letters(backend: Tokenizer) -> None:
    """Stop trimming the space before a word from its offsets. That space is not in the text, so a letter would go."""
    if any(isinstance(step, normalizers.Prepend) for step in steps_of(backend.normalizer)):
        for step in steps_of(backend.post_processor):
            if hasattr(step, "trim_offsets"):
                step.trim_offsets = False
