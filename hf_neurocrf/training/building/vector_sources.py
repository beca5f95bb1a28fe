"""Pretrained vectors from wherever the user names: a text file of words, or a Transformers model's pieces."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from hf_neurocrf.corpus.word_vectors import coverage, read_vectors
from hf_neurocrf.hub.loading import loading, no_loading_report
from hf_neurocrf.text.features.word_pieces import PieceVectors, WordPieces
from hf_neurocrf.text.vocabulary import WordVectors, count_by, normaliser

logger = logging.getLogger(__name__)

PIECE_DIMENSIONS = 128
_SOURCE = "a vector file or a model"


def load_all_vectors(
    sources: Sequence[str | Path], spellings: Counter[str], encoding: str, lowercase: bool
) -> tuple[list[WordVectors], list[PieceVectors]]:
    """Load the files' vectors and the models', and log each one's share of the training words.

    Args:
        sources: files, or models' folders or Hub ids.
        spellings: how often each training word occurs, as it is written.
        encoding: the files' text encoding.
        lowercase: whether words are looked up in lower case. The files' words are normalised to match.
    """
    normalise, of_words, of_pieces = normaliser(lowercase), [], []
    for name in sources:
        if Path(name).is_file():
            of_words.append(_normalised(read_vectors(Path(name), encoding), normalise))
            share = coverage(count_by(normalise, spellings), of_words[-1], lowercase=False)
        else:
            of_pieces.append(embed_pieces(str(name)))
            share = _share_with_pieces(spellings, of_pieces[-1].pieces)
        logger.info(f"{name} has vectors for {share:.1%} of the training words")
    return of_words, of_pieces


def vector_coverage(source: str | Path, words: Counter[str], encoding: str) -> float:
    """Return the share of the counted words' occurrences that a file or a model has a vector for."""
    if Path(source).is_file():
        return coverage(words, read_vectors(Path(source), encoding))
    return _share_with_pieces(words, _load_pieces(str(source)))


def embed_pieces(name: str) -> PieceVectors:
    """Return a model's input embeddings, reduced to `PIECE_DIMENSIONS` by principal components."""
    from transformers import AutoModel

    pieces = _load_pieces(name)
    with loading(name, _SOURCE), no_loading_report():
        embeddings = AutoModel.from_pretrained(name, trust_remote_code=False).get_input_embeddings().weight
    table = embeddings[: pieces.size - 1].detach().float().numpy()  # a table may have spare rows, or lack added tokens
    table -= table.mean(0)
    _, axes = np.linalg.eigh((table.T @ table).astype(float))  # in order of rising variance
    reduced = table @ axes[:, ::-1][:, :PIECE_DIMENSIONS].astype(np.float32)
    return PieceVectors(WordPieces(pieces.tokenizer, len(table) + 1), np.pad(reduced, [(1, 0), (0, 0)]))


def _load_pieces(name: str) -> WordPieces:
    from transformers import AutoTokenizer  # slow to import, and not needed for a file of vectors

    with loading(name, _SOURCE, AttributeError):  # a slow tokenizer has no backend
        backend = AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return WordPieces(backend.to_str(), backend.get_vocab_size() + 1)


def _share_with_pieces(words: Counter[str], pieces: WordPieces) -> float:
    return sum(count for word, count in words.items() if any(pieces.ids(word))) / max(words.total(), 1)


def _normalised(source: WordVectors, normalise: Callable[[str], str]) -> WordVectors:
    """Of the spellings of one word, keep the first: files list their most frequent words first."""
    rows: dict[str, int] = {}
    for row, word in enumerate(source.words):
        rows.setdefault(normalise(word), row)
    return WordVectors(list(rows), source.matrix[list(rows.values())])
