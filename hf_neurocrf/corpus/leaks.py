"""Texts that repeat one another, such as held-out data that the training data holds too."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

from hf_neurocrf.corpus.sentence import Sentence, row_name

_USUAL_SHARE = 0.1  # a clean split repeats a few short sentences, such as datelines and greetings


def find_leaks(training: Iterable[str | Sentence], held_out: Mapping[str, Sequence[Sentence]]) -> list[str]:
    """Return a warning for each named part of which many sentences are in the training data."""
    return [
        f"{len(keys):,} of the {len(held_out[name]):,} {name} {row_name(held_out[name])}s are in the training data too"
        for name, keys in leaked_keys(training, held_out).items()
    ]


def leaked_keys(
    training: Iterable[str | Sentence], held_out: Mapping[str, Sequence[Sentence]]
) -> dict[str, list[bytes]]:
    """For each named part of which many sentences are in the training data, return the `text_key` of each of those."""
    keys = {name: list(map(text_key, part)) for name, part in held_out.items()}
    wanted = set().union(*keys.values()) - {text_key("")}
    seen = wanted.intersection(map(text_key, training)) if wanted else set()
    leaked = {name: [key for key in part if key in seen] for name, part in keys.items()}
    return {name: part for name, part in leaked.items() if len(part) > _USUAL_SHARE * len(keys[name])}


def text_key(text: str | Sentence) -> bytes:
    """Return a digest that ignores case and spacing, so that a raw text matches the words that it was split into."""
    if isinstance(text, Sentence):
        text = text.source.text if text.source else " ".join(text.words)
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return blake2b(plain.encode(errors="surrogatepass"), digest_size=16).digest()
