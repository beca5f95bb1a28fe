"""The one way to tag split words: to ids, to scores, to paths. `Tagger`, the pipeline and bundles all run on it."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, repeat
from math import inf
from typing import NamedTuple

import numpy as np

from hf_neurocrf.errors import DivergedError, NeuroCRFError, OutOfMemoryError
from hf_neurocrf.kernels.batch import Batch
from hf_neurocrf.limits import MAX_PATHS, MAX_WORDS
from hf_neurocrf.messages import quoted
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.groups import by_length, neighbours, whole_runs
from hf_neurocrf.runtime.label_sets import LabelSet, LabelSets
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.layers import joined_paths, joined_rows
from hf_neurocrf.runtime.path_reader import PathReader
from hf_neurocrf.runtime.prediction import Asked, Decoded, RankedPath
from hf_neurocrf.runtime.rules.facts import FactKeeper, Facts
from hf_neurocrf.runtime.rules.once import Searched, keep_once
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.text.features.hand_features import Words
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.text.token_ids import PieceIds, SentenceColumns, Tokens, WordIds

FixedTags = Sequence[Sequence[str | None] | None]
# It gives each layer's scores. Its second argument is the most tokens that the encoder may see at once.
Score = Callable[[Tokens, int | None], list[Batch]]
_Paths = tuple[list[int], list[Chains], list[np.ndarray]]  # a batch's sentences, and each layer's chains and paths

_PAIR_SCORES_PER_BATCH = 2**26
_PATHS_PER_TAGGING = 4  # that a nested model tries, to find its n best taggings
_SENTENCES_PER_CALL = 4096  # that a transformer's tokenizer gets together, and whose ids are then held at once


class Job(NamedTuple):
    """Sentences to tag, and how."""

    sentences: Sequence[Words]
    columns: SentenceColumns | None
    batch_size: int | None
    decoding: Decoding
    fixed: FixedTags | None
    max_tokens: int | None = None
    documents: Sequence[Hashable] | None = None  # the one that each sentence is in, for a model that reads context
    facts: Sequence[Facts] | None = None  # what the decoding's rules say of each sentence
    texts: Sequence[int] | None = None  # the number of the text that each is a passage of, unless it is a text itself


class Core:
    """Tags sentences in batches of like length, so that a long one costs only its own share.

    Args:
        labels: the model's labels.
        ids: turns words into ids.
        score: turns a batch of ids into the scores of its chains, layer by layer.
        splitting: how the model's raw text is split.
        batch_tokens: how many tokens a batch holds by default, padding included.
    """

    def __init__(
        self, labels: Labels, ids: WordIds | PieceIds, score: Score, splitting: Splitting, batch_tokens: int
    ) -> None:
        self.labels, self.ids, self.score = labels, ids, score
        self.splitting, self.batch_tokens = splitting, batch_tokens
        self._reader, self._label_sets = PathReader(labels), LabelSets(labels)

    @property
    def columns(self) -> Collection[str]:
        """The names of the columns, such as POS, that the model has features of."""
        return self.ids.hand.columns

    def decode(self, job: Job, asked: Asked) -> list[Decoded]:
        """Decode each sentence, and return what was asked about its path: nothing, for a sentence without words."""
        results, decoding = [Decoded()] * len(job.sentences), job.decoding
        with _naming_faults(job.sentences):
            batches = self._best_paths(job)
            if decoding.rules and decoding.rules.once:
                batches = self._without_repeats(batches, job, decoding.rules.once)
            for indices, layers, paths in batches:
                rows = self._read(layers[0], paths[0], job, asked, indices)
                if len(layers) > 1:
                    outer = (self._read(*layer, job, asked) for layer in zip(layers[1:], paths[1:], strict=True))
                    rows = joined_rows([rows, *outer], asked, decoding)
                for index, decoded in zip(indices, rows, strict=True):
                    results[index] = decoded
        return results

    def rank_paths(self, job: Job, asked: Asked, n: int) -> list[list[RankedPath]]:
        """Find each sentence's `n` best paths, and return what was asked about each, with its scores.

        Paths that differ only in the layer of a span count as one, so a nested model looks further, and may find fewer.
        """
        job.decoding.check(self.labels, n, job.batch_size)
        tried = n if self.labels.layers == 1 else min(_PATHS_PER_TAGGING * n, MAX_PATHS)
        results = [[RankedPath(0.0, 0.0, Decoded())] for _ in job.sentences]
        with _naming_faults(job.sentences):
            for indices, (first, *outer) in self._chains(job):
                by_layer = [self._ranked(first, tried, job, asked, indices)]
                by_layer += [self._ranked(chains, tried, job, asked) for chains in outer]
                for index, *paths in zip(indices, *by_layer, strict=True):
                    results[index] = joined_paths(paths, asked, job.decoding, tried)[:n] if outer else paths[0]
        return results

    @cached_property
    def _keeper(self) -> FactKeeper:
        return FactKeeper(self.labels)

    def _best_paths(self, job: Job) -> Iterator[_Paths]:
        bias = job.decoding.bias_over(self.labels)
        for indices, layers in self._chains(job):
            yield indices, layers, [job.decoding.best_path(chains.biased(bias)) for chains in layers]

    def _without_repeats(self, batches: Iterator[_Paths], job: Job, once: Collection[str]) -> Iterator[_Paths]:
        """Keep the paths to the rule of `once`. If a text has several passages, every batch is held meanwhile."""
        bias, texts = job.decoding.bias_over(self.labels), np.array(job.texts or range(len(job.sentences)))
        used_up = {int(texts[index]): facts.used_up for index, facts in enumerate(job.facts or ()) if facts.used_up}
        for group in [list(batches)] if job.texts else ([batch] for batch in batches):
            searched = [
                Searched(chains.biased(bias), own, texts[indices])
                for indices, layers, paths in group
                for chains, own in zip(layers, paths, strict=True)
            ]
            keep_once(searched, once, used_up, self._reader, self._keeper)
            yield from group

    def _read(
        self, chains: Chains, paths: np.ndarray, job: Job, asked: Asked, indices: Sequence[int] = ()
    ) -> list[Decoded]:
        """Return what was asked about one layer's paths. The first gives its rows' `indices`, and gets forced spans."""
        rows = self._reader.read(chains, paths, asked, job.decoding.threshold)
        if not (facts := job.facts) or not any(facts[index].forced for index in indices):
            return rows
        return [self._keeper.with_forced(row, facts[index], asked) for index, row in zip(indices, rows, strict=True)]

    def _ranked(
        self, chains: Chains, n: int, job: Job, asked: Asked, indices: Sequence[int] = ()
    ) -> list[list[RankedPath]]:
        """Return each row's `n` best paths in one layer, or all of them if fewer are legal."""
        bias, rows = job.decoding.bias_over(self.labels), [list[RankedPath]() for _ in chains.mask]
        ranked, log_probs = chains.biased(bias).topk(n)
        for rank in range((log_probs > -inf).sum(1).max()):
            paths, biased = ranked[:, rank].copy(), log_probs[:, rank]
            own = biased if bias is None else chains.log_prob(paths)
            decoded = self._read(chains, paths, job, asked, indices)
            for row, path in zip(rows, map(RankedPath, biased.tolist(), own.tolist(), decoded), strict=True):
                if path.rank_score > -inf:
                    row.append(path)
        return rows

    def _chains(self, job: Job) -> Iterator[tuple[list[int], list[Chains]]]:
        """Yield each batch's indices among the sentences, and its chains in each layer."""
        self.check(job)
        for indices, tokens in self._batches(job):
            layers = list(map(Chains, self.score(tokens, job.max_tokens)))
            if job.fixed and any(job.fixed[i] is not None for i in indices):
                sets = [
                    labels for i in indices for labels in self._label_sets.read_fixed(job.sentences[i], job.fixed[i])
                ]
                layers[0] = layers[0].given(np.array(list(map(self._label_sets.allowed, sets))))
                layers[1:] = [chains.given(self._outside_if_fixed(sets)) for chains in layers[1:]]
            if job.facts:
                facts = [job.facts[index] for index in indices]
                layers = [self._keeper.given(chains, facts, not layer) for layer, chains in enumerate(layers)]
            yield indices, layers

    def _outside_if_fixed(self, sets: Sequence[LabelSet]) -> np.ndarray:
        """Return the labels (N, K) that an outer layer allows: no span may go round a word whose tag is fixed."""
        return np.logical_or.outer([not labels for labels in sets], [tag == OUTSIDE for tag in self.labels.tags])

    def check(self, job: Job) -> None:
        """Raise unless the job's parts fit each other and the model."""
        if any(map(isinstance, job.sentences, repeat(str))):
            raise NeuroCRFError("give a list of sentences, each a list of words; for raw text, use the pipeline")
        for name, given in [("columns", job.columns), ("fixed tags", job.fixed), ("documents", job.documents)]:
            if given is not None and len(given) != len(job.sentences):
                raise NeuroCRFError(f"there are {len(job.sentences)} sentences but {name} for {len(given)}")
        if job.documents is not None and not self.splitting.context:
            raise NeuroCRFError("this model was trained without context: leave documents out")
        if job.columns and (unknown := set().union(*job.columns).difference(self.ids.accepted_columns)):
            raise NeuroCRFError(f"this model takes no column {min(unknown)!r}")
        if max(map(len, job.sentences), default=0) > MAX_WORDS:
            raise NeuroCRFError(f"a text has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")

    def _batches(self, job: Job) -> Iterator[tuple[list[int], Tokens]]:
        counts = list(map(len, job.sentences))
        if isinstance(self.ids, WordIds):  # each word is one token, so the lengths are known already
            for indices in by_length(counts, job.batch_size, self.batch_tokens):
                yield indices, self._encode(job, indices)
        elif job.documents:
            yield from self._batches_in_context(job, job.documents)
        else:
            for part in by_length(counts, max(_SENTENCES_PER_CALL, job.batch_size or 0), 0):
                tokens = self._encode(job, part)
                for rows in by_length(tokens.lengths.tolist(), job.batch_size, self.batch_tokens):
                    yield [part[row] for row in rows], tokens.select(rows)

    def _batches_in_context(self, job: Job, documents: Sequence[Hashable]) -> Iterator[tuple[list[int], Tokens]]:
        """Keep each run of neighbours in one batch. The runs depend on nothing but their own document."""
        limit, ones = job.max_tokens or self.splitting.context_tokens, [1] * len(documents)
        for parts in whole_runs(neighbours(ones, documents, _SENTENCES_PER_CALL), ones, _SENTENCES_PER_CALL, 0):
            part_of = {index: number for number, part in enumerate(parts) for index in part if job.sentences[index]}
            if not (indices := list(part_of)):
                continue
            tokens = self._encode(job, indices)
            lengths = tokens.lengths.tolist()
            runs = neighbours(lengths, list(part_of.values()), limit)
            for batch in whole_runs(runs, lengths, job.batch_size, self.batch_tokens):
                rows, numbers = list(chain.from_iterable(batch)), np.arange(len(batch)).repeat(list(map(len, batch)))
                yield [indices[row] for row in rows], tokens.select(rows)._replace(documents=numbers)

    def _encode(self, job: Job, indices: list[int]) -> Tokens:
        columns = [job.columns[i] for i in indices] if job.columns else []
        return self.ids.encode([job.sentences[i] for i in indices], columns)


def tokens_per_batch(usual: int, pairs: int) -> int:
    """Return how many tokens to tag at once: the `usual` number, or fewer if each has the scores of many `pairs`."""
    return min(usual, _PAIR_SCORES_PER_BATCH // pairs)


@contextmanager
def _naming_faults(sentences: Sequence[Words]) -> Iterator[None]:
    """Blame the model for scores that are not numbers, and the longest passage for a lack of memory."""
    try:
        yield
    except DivergedError as error:
        raise DivergedError("the model is broken: its scores are NaN or infinite. Train it again") from error
    except MemoryError as error:
        longest = max(sentences, key=len)
        raise (type(error) if isinstance(error, OutOfMemoryError) else OutOfMemoryError)(
            f"out of memory in tagging: the longest passage, which starts {quoted(' '.join(longest[:8]))}, has "
            f"{len(longest):,} words with no break. Split it, or use smaller batches ({error})"
        ) from error
