"""Texts that repeat one another, such as held-out data that the training data holds too."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

from hf_neurocrf.data.sentence import Sentence, row_name

_USUAL_SHARE, _SHORT_WORDS = 0.1, 7  # a clean split repeats a few short sentences, such as datelines and greetings
_TEXTS_IN_A_DIGEST = 5  # the digest of fewer would let a reader of the model test a guess at one of them


def find_leaks(training: Iterable[str | Sentence], held_out: Mapping[str, Sequence[Sentence]]) -> list[str]:
    """Return a warning for each named part of which many sentences are in the training data."""
    known = set(map(text_key, training)) if held_out else set()
    counts = {name: len(_among(part, known)) for name, part in held_out.items()}
    return [
        f"{counts[name]:,} of the {len(part):,} {name} {row_name(part)}s are in the training data too"
        for name, part in held_out.items()
        if counts[name] > _USUAL_SHARE * len(part)
    ]


def leaked_keys(training: Iterable[Sentence], held_out: Sequence[Sentence]) -> set[bytes]:
    """Return the `text_key` of each held-out sentence that is in the training data, unless a clean split has it too."""
    leaked = _among(held_out, set(map(text_key, held_out)).intersection(map(text_key, training)))
    is_many = len(leaked) > _USUAL_SHARE * len(held_out)
    return {text_key(sentence) for sentence in leaked if is_many or len(sentence.words) > _SHORT_WORDS}


def file_digests(sentences: Iterable[Sentence]) -> dict[str | None, str]:
    """Return one digest of all the texts of each file, which ignores their order, their labels and the file's format.

    Sentences that came from no file count as one file, under None. A file of only a few texts is left out.
    """
    keys = defaultdict(set)
    for sentence in sentences:
        if sentence.words:
            keys[sentence.file].add(text_key(sentence))
    return {
        file: blake2b(b"".join(sorted(own)), digest_size=8).hexdigest()
        for file, own in keys.items()
        if len(own) >= _TEXTS_IN_A_DIGEST
    }


def text_key(text: str | Sentence) -> bytes:
    """Return a digest that ignores case and spacing, so that a raw text matches the words that it was split into."""
    if isinstance(text, Sentence):
        text = text.source.text if text.source else " ".join(text.words)
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return blake2b(plain.encode(errors="surrogatepass"), digest_size=16).digest()


def _among(sentences: Iterable[Sentence], keys: set[bytes]) -> list[Sentence]:
    return [sentence for sentence in sentences if sentence.words and text_key(sentence) in keys]
