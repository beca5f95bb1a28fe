"""A teacher: a slow model that tags raw texts, once, for a small model to learn from."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from tqdm import tqdm
from transformers import AutoConfig
from xxhash import xxh3_128, xxh3_128_digest

from hf_neurocrf.corpus.annotated_texts import read_text
from hf_neurocrf.corpus.given_spans import Marked
from hf_neurocrf.corpus.offset_units import MarkedText
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.lesson import Lesson
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.bundle import SETTINGS_FILE, is_bundle, load
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.documents import DocumentReader
from hf_neurocrf.runtime.groups import read_ahead
from hf_neurocrf.runtime.prediction import Asked
from hf_neurocrf.tags.label_lists import FILLER
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import UNKNOWN, parse_tag
from hf_neurocrf.training.fitting.arguments import stays_on_cpu

logger = logging.getLogger(__name__)

_CHARACTERS_PER_SAVE = 2**16  # enough to batch by length, and well under a minute's work for BERT on one core
_LIKELY = 1e-3  # the least probability of a span that is kept
_STORED = np.dtype("<f8")

Input = str | Example  # a raw text, or an example whose words came split


class Teacher:
    """Opens a NeuroCRF, a bundle or a stock token classifier, to tag texts as the pipeline would.

    Args:
        name_or_dir: its folder or Hub id, or a `Tagger` that is open already.
        temperature: what its scores are divided by, for the distribution that it teaches. With 0 it teaches none.
        use_cpu: whether it must run on the CPU. By default only a bundle or a small encoder does, if there is a GPU.
        name: what messages call it.

    Attributes:
        scheme: the scheme of its own labels.
        types: the types of span that it marks, or its plain tags.
        nests: whether it has several layers of spans.
    """

    def __init__(
        self,
        name_or_dir: str | Path | Tagger,
        temperature: float,
        use_cpu: bool | None = None,
        name: str = "the teacher",
    ) -> None:
        self.name = name
        if not isinstance(name_or_dir, Tagger) and is_bundle(name_or_dir):  # whose settings hold its files' checksums
            self._core, identity = load(name_or_dir).core, xxh3_128(Path(name_or_dir, SETTINGS_FILE).read_bytes())
        else:
            tagger = name_or_dir if isinstance(name_or_dir, Tagger) else _open_model(name_or_dir)
            model: Any = tagger.model
            tagger = Tagger(model.to(_device(model.config, use_cpu)), tagger.tokenizer)  # with batches for that device
            self._core, identity = tagger.core, _digest(tagger)
        self._identity, self._temperature = identity.digest() + repr(float(temperature)).encode(), float(temperature)
        self.scheme, self.nests = self._core.labels.scheme, self._core.labels.layers > 1
        self.types = sorted(_types(self._core.labels.tags, self.scheme))

    def teach(self, texts: Sequence[Input], cache: Path, types: set[str], scheme: Scheme) -> list[Example]:
        """Return the texts with its spans of these types, in `scheme`. Split words are joined into a text.

        Only those that `cache` lacks are tagged. Under a launcher, every process must call this, and each tags a share.
        """
        processes = PartialState()
        share = texts[processes.process_index :: processes.num_processes]
        with _opened(cache) as stored:

            def look_up(text: Input) -> Any:
                return stored.execute("SELECT best, likely FROM taught WHERE key = ?", [self._key(text)]).fetchone()

            left = [text for text in share if not look_up(text)]
            logger.info(f"{self.name} has {len(left):,} of {len(share):,} texts to tag")
            with tqdm(desc="tagging", total=len(left), unit=" texts", ncols=0, disable=not left) as progress:
                for group in read_ahead(left, lambda text: len(_as_text(text)), most=_CHARACTERS_PER_SAVE):
                    rows = list(self._tag(group))
                    with stored:
                        stored.executemany("INSERT OR IGNORE INTO taught VALUES (?, ?, ?)", rows)
                    progress.update(len(group))
            found = dict(gather_object([(self._key(text), look_up(text)) for text in share]))
        return [self._as_example(_as_text(text), types, scheme, *found[self._key(text)]) for text in texts]

    def _key(self, text: Input) -> bytes:
        given = text if isinstance(text, str) else f"\0{list(text.words)}{dict(text.columns)}"
        return xxh3_128_digest(self._identity + given.encode())

    def _tag(self, texts: list[Input]) -> Iterator[tuple[bytes, str, bytes]]:
        """Yield each text's key, the spans of its best path as JSON, and its likely spans as a `Lesson` holds them."""
        reader = DocumentReader(self._core, self._core.splitting, Decoding())
        asked = Asked(tags=self.scheme, likely=(self._temperature, _LIKELY) if self._temperature else None)
        documents = [reader.from_text(text) if isinstance(text, str) else reader.from_example(text) for text in texts]
        for text, prediction in zip(texts, reader.predict(documents, asked), strict=True):
            scored = prediction.by_characters(decoded.likely for decoded in prediction.passages)
            likely = [(start, stop, self.types.index(kind), probability) for start, stop, kind, probability in scored]
            best = json.dumps(prediction.spans_in_tags(self.scheme))
            yield self._key(text), best, np.array(likely, _STORED).tobytes()

    def _as_example(self, text: str, types: set[str], scheme: Scheme, best: str, likely: bytes) -> Example:
        """Spans stay character spans, so that the student may split the text in its own way. Plain tags cannot."""
        spans, ranges = json.loads(best), []
        if scheme.has_spans:
            marked = [Marked(start, stop, kind) for start, stop, kind in spans if kind in types]
            sentence = read_text(MarkedText(text, (), marked), scheme, {}, f"the text {text!r:.30}", Problems())
            sentence = replace(sentence, marked=dict.fromkeys(sorted(types), 1.0), file=self.name)
        else:
            ranges = [(start, stop) for start, stop, _ in spans]
            sentence = Sentence([text[a:b] for a, b in ranges], [tag if tag in types else UNKNOWN for *_, tag in spans])
        scored = np.frombuffer(likely, _STORED).reshape(-1, 4)
        is_wanted = np.array([kind in types for kind in self.types])[scored[:, 2].astype(int)]
        lesson = Lesson(self.types, scored[is_wanted], ranges)
        return Example.of(sentence, scheme, lesson if self._temperature else None)


def _as_text(given: Input) -> str:
    return given if isinstance(given, str) else " ".join(given.words)


def _device(config: NeuroCRFConfig, use_cpu: bool | None) -> torch.device:
    """Return the CPU, or this process's own accelerator."""
    if stays_on_cpu(profile_of(config).recipe, {} if use_cpu is None else {"use_cpu": use_cpu}):
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    return torch.device(accelerator.type, PartialState().local_process_index % max(torch.accelerator.device_count(), 1))


def _open_model(name: str | Path) -> Tagger:
    with loading(name, "a teacher"):
        if isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), NeuroCRFConfig):
            return Tagger.from_pretrained(name)
        model: Any = NeuroCRFForTokenClassification.from_token_classifier(name, trust_remote_code=False)
        return Tagger(model, NeuroCRFTokenizer.from_encoder_pretrained(name, trust_remote_code=False))


def _digest(tagger: Tagger) -> xxh3_128:
    """Identify a model by its contents, since another may take its name."""
    digest = xxh3_128(repr([tagger.core.labels, tagger.splitting]).encode())
    for tensor in tagger.model.state_dict().values():
        digest.update(tensor.flatten().view(torch.uint8).numpy(force=True))
    return digest


@contextmanager
def _opened(cache: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(cache, timeout=60)) as stored:
            stored.execute("CREATE TABLE IF NOT EXISTS taught (key BLOB PRIMARY KEY, best TEXT, likely BLOB)")
            yield stored
    except sqlite3.Error as error:
        raise NeuroCRFError(
            f"cannot keep the teacher's tags in {cache}: {error}. Name another file with {argument('teacher_cache')}"
        ) from error


def _types(tags: Iterable[str], scheme: Scheme) -> set[str]:
    types = {parse_tag(tag).type if scheme.has_spans else tag for tag in set(tags) - {UNKNOWN, FILLER}}
    return {name for name in types if name is not None}
