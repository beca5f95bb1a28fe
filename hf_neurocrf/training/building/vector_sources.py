"""Word vectors from wherever the user names: a text file, or a Transformers model's input embeddings."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from pathlib import Path

from hf_neurocrf.corpus.word_vectors import coverage, read_vectors
from hf_neurocrf.hub.loading import loading, no_loading_report
from hf_neurocrf.text.vocabulary import WordVectors, normaliser

logger = logging.getLogger(__name__)

HUB_DIMENSIONS = 128


def load_vectors(source: str | Path, words: Iterable[str] = (), encoding: str = "utf-8") -> WordVectors:
    """Read a file of vectors, or else take them from a model's folder or Hub id, which also gives some for `words`."""
    if Path(source).is_file():
        return read_vectors(Path(source), encoding)
    return embed_words(str(source), words)


def load_all_vectors(
    sources: Sequence[str | Path], counts: Counter[str], stored: Iterable[str], encoding: str, lowercase: bool
) -> list[WordVectors]:
    """Load each source with its words normalised as the tokenizer will, and log its share of the training words.

    Args:
        sources: files, or models' folders or Hub ids.
        counts: how often each normalised training word occurs.
        stored: those of the training words that the model may hold, for which a model makes vectors.
        encoding: the files' text encoding.
        lowercase: whether words are looked up in lower case.
    """
    normalise = normaliser(lowercase)
    loaded: dict[str | Path, WordVectors] = {}
    # Files come first, so that a model can give vectors for their words too.
    for name in sorted(sources, key=lambda name: not Path(name).is_file()):
        wanted = chain(stored, *(source.words for source in loaded.values()))
        loaded[name] = _normalised(load_vectors(name, wanted, encoding), normalise)
        share = coverage(counts, loaded[name], lowercase=False)
        logger.info(f"{name} has vectors for {share:.1%} of the training words")
    return [loaded[name] for name in sources]


def embed_words(name: str, words: Iterable[str]) -> WordVectors:
    """Make vectors from a model's input embeddings, for `words` and for the words that are one of its tokens.

    A word's vector is the mean embedding of its pieces, reduced to `HUB_DIMENSIONS` by principal components.
    """
    import torch  # slow to import, and not needed for a file of vectors
    from transformers import AutoModel, AutoTokenizer

    with loading(name, "a vector file or a model"), no_loading_report():
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModel.from_pretrained(name, trust_remote_code=False)
        table = model.get_input_embeddings().weight.detach().float()

    def pieces(texts: Sequence[str]) -> list[list[int]]:
        # The space makes byte-level tokenizers read each as a whole word.
        return tokenizer([f" {text}" for text in texts], add_special_tokens=False, verbose=False)["input_ids"]

    tokens = [text.strip() for text in tokenizer.batch_decode([[index] for index in range(tokenizer.vocab_size)])]
    whole = [text for index, (text, ids) in enumerate(zip(tokens, pieces(tokens), strict=True)) if ids == [index]]
    candidates = list(dict.fromkeys([*whole, *words]))
    special = set(tokenizer.all_special_ids)
    known = {word: ids for word, ids in zip(candidates, pieces(candidates), strict=True) if set(ids) - special}
    flat = torch.tensor([index for ids in known.values() for index in ids])
    offsets = torch.tensor([0, *accumulate(map(len, known.values()))])
    means = torch.nn.functional.embedding_bag(flat, table, offsets, mode="mean", include_last_offset=True)
    means -= means.mean(0)
    _, axes = torch.linalg.eigh((means.T @ means).double())  # in order of rising variance
    return WordVectors(list(known), (means @ axes.flip(1)[:, :HUB_DIMENSIONS].float()).numpy())


def _normalised(source: WordVectors, normalise: Callable[[str], str]) -> WordVectors:
    """Of the spellings of one word, keep the first: files list their most frequent words first."""
    rows: dict[str, int] = {}
    for row, word in enumerate(source.words):
        rows.setdefault(normalise(word), row)
    return WordVectors(list(rows), source.matrix[list(rows.values())])
