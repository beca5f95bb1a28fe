"""Tags, spans and their posteriors, for sentences of split words."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import repeat
from math import exp
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer

from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.encoders.placement import input_device
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.hub.push import TOKENIZER_FILES
from hf_neurocrf.hub.saving import read_whole_save
from hf_neurocrf.inference.evaluation import evaluate
from hf_neurocrf.inference.scoring import ModelScorer, as_chain
from hf_neurocrf.inference.views import TensorViews
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.bundle import is_bundle
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.core import Core, Job
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.tags.calibration import Calibration
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.tags.spans import UNKNOWN, Span
from hf_neurocrf.text.hand_features import Words
from hf_neurocrf.text.splitting import Splitting

Item = TypeVar("Item")
View = Callable[[ChainCRF, Tensor], list[list[Item]]]
WordLists = Sequence[Words | Sentence]
SentenceColumns = Sequence[Mapping[str, Words]] | None
FixedTags = Sequence[Sequence[str | None] | None] | None

_PAIR_SCORES_PER_BATCH = 2**26
_VITERBI = Decoding()


class Tagger:
    """Tags sentences that are already split into words. For raw text, use `pipeline("token-classification")`.

    A sentence of any length is tagged whole. Several threads may share one tagger.

    Args:
        model: a `NeuroCRFForTokenClassification`, which is put in eval mode.
        tokenizer: the model's tokenizer, or its transformer's stock one.

    Attributes:
        core: what does the tagging, for this tagger and for a pipeline that holds it.
        texts: the same over raw texts, as a bundle of the model would be.
        views: ready views for `read`: `tags`, `words` and `spans`.

    Raises:
        NeuroCRFError: if the tokenizer's sizes show that it is another model's.

    Examples:
        >>> from hf_neurocrf import Tagger, read_corpus, train
        >>> _ = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> Tagger.from_pretrained("runs/tagger").tag([["It", "rained", "in", "Port", "Arden"]])
        [['O', 'O', 'O', 'B-LOC', 'I-LOC']]
    """

    def __init__(self, model: NeuroCRFForTokenClassification, tokenizer: Any) -> None:
        self._scorer, config = ModelScorer(model.eval()), model.config
        self.tokenizer = tokenizer if isinstance(tokenizer, NeuroCRFTokenizer) else NeuroCRFTokenizer.wrap(tokenizer)
        if not self.tokenizer.fits(config):
            raise NeuroCRFError(
                f"this tokenizer, of {self.tokenizer.vocab_size:,} tokens, is not the one that the model was built with"
            )
        pairs = int(model.classifier.legal_pairs.sum()) if config.head == "full-rank" else 1
        batch_tokens = min(profile_of(config).words_per_batch, _PAIR_SCORES_PER_BATCH // pairs)
        splitting = self.tokenizer.splitting_for(config)
        self.core = Core(Labels.of(config), self.tokenizer.new_ids(), self._scorer, splitting, batch_tokens)
        self.views = TensorViews(self.core)
        self.texts = TextTagger(self.core, config.data_columns)

    @property
    def model(self) -> NeuroCRFForTokenClassification:
        """The model. Its weights may change, and it may move to another device, between any two calls."""
        return self._scorer.model

    @model.setter
    def model(self, model: NeuroCRFForTokenClassification) -> None:
        if model.config.labels != self.core.labels.names or not self.tokenizer.fits(model.config):
            raise NeuroCRFError("this model has other labels or another tokenizer: make a new Tagger for it")
        self._scorer.model = model

    @property
    def splitting(self) -> Splitting:
        """How the pipeline and `evaluate` split raw text. It starts as the model's own, and may be assigned."""
        return self.core.splitting

    @splitting.setter
    def splitting(self, splitting: Splitting) -> None:
        self.core.splitting = splitting

    @classmethod
    def from_pretrained(
        cls,
        name_or_dir: str | Path,
        device: str | torch.device = "cpu",
        revision: str | None = None,
        **hub_options: Any,
    ) -> Self:
        """Open a saved model and its tokenizer. No code from the model's folder is run.

        Args:
            name_or_dir: the model's folder or Hub id.
            device: where to run it, such as "cpu" or "cuda".
            revision: a branch, tag or commit on the Hub.
            **hub_options: where else to look, and how: `token`, `cache_dir`, `subfolder` or `local_files_only`.

        Raises:
            NeuroCRFError: if there is no whole NeuroCRF model there, or the device cannot be used.
        """
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without the device
            raise NeuroCRFError(f"cannot use the device {device}: {error}") from error
        if Path(name_or_dir).is_file():
            raise NeuroCRFError(f"{name_or_dir} is a file: give the model's folder")
        if is_bundle(name_or_dir):
            raise NeuroCRFError(f"{name_or_dir} is a bundle, which `runtime.load` opens: give the model here")
        source: dict[str, Any] = {"revision": revision or "main", **hub_options, "trust_remote_code": False}
        folder = Path(name_or_dir, source.get("subfolder", ""))

        def read() -> Any:
            if not isinstance(AutoConfig.from_pretrained(name_or_dir, **source), NeuroCRFConfig):
                raise NeuroCRFError(f"{name_or_dir} is not a NeuroCRF model: train one on it, or upgrade it")
            if folder.is_dir() and not all((folder / name).exists() for name in TOKENIZER_FILES):
                raise NeuroCRFError(f"{name_or_dir} holds no whole tokenizer: save one beside the model")
            model: Any = NeuroCRFForTokenClassification.from_pretrained(name_or_dir, **source)
            return cls(model.to(device), AutoTokenizer.from_pretrained(name_or_dir, **source))

        with loading(name_or_dir, "a model", Exception):  # the readers of a damaged file raise errors of many types
            return read_whole_save(folder, read)

    def tag(
        self,
        sentences: WordLists,
        columns: SentenceColumns = None,
        *,
        decoding: Decoding = _VITERBI,
        fixed: FixedTags = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[str]]:
        """Tag each word.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: the decoder, with any bias and threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            Each sentence's tags, in the scheme of the training data.
        """
        view = partial(self.core.views.data_tags, threshold=decoding.threshold)
        return self.core.read(view, self._job(sentences, columns, None, decoding, fixed, documents))

    def n_best(
        self,
        sentences: WordLists,
        n: int,
        columns: SentenceColumns = None,
        *,
        decoding: Decoding = _VITERBI,
        fixed: FixedTags = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[list[str], float]]]:
        """Find each sentence's `n` most probable lists of tags, or all of them if fewer are legal.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            n: how many to find.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: any bias and threshold. The decoder must be "viterbi".
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each sentence, pairs of its tags, in the training data's scheme, and their probability, best first.
        """
        view = partial(self.core.views.data_tags, threshold=decoding.threshold)
        return self._n_best(view, n, self._job(sentences, columns, None, decoding, fixed, documents))

    def scored_words(
        self,
        sentences: WordLists,
        columns: SentenceColumns = None,
        batch_size: int | None = None,
        *,
        decoding: Decoding = _VITERBI,
        fixed: FixedTags = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[str, float, int]]]:
        """Tag each word, and give the posterior probability of its label.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            batch_size: sentences in a batch. By default batches are sized by their number of tokens.
            decoding: the decoder and any bias. Every word is returned, whatever the threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each word of each sentence: the model's own label, its probability, and the word's first token's index.
        """
        return self.core.read(
            self.core.views.words, self._job(sentences, columns, batch_size, decoding, fixed, documents)
        )

    def scored_spans(
        self,
        sentences: WordLists,
        columns: SentenceColumns = None,
        batch_size: int | None = None,
        outside: bool = False,
        *,
        decoding: Decoding = _VITERBI,
        fixed: FixedTags = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[Span, float]]]:
        """Find each sentence's spans, and give the probability of exactly each span. With plain tags, each word is one.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            batch_size: sentences in a batch. By default batches are sized by their number of tokens.
            outside: whether runs of words outside any span are returned too, with the type "O".
            decoding: the decoder, with any bias and threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each sentence, pairs of a `Span(start, stop, type)`, which counts words, and its probability.
        """
        view = partial(self.core.views.spans, threshold=decoding.threshold, outside=outside)
        found = self.core.read(view, self._job(sentences, columns, batch_size, decoding, fixed, documents))
        return [[(Span(start, stop, kind), score) for start, stop, kind, score in spans] for spans in found]

    def evaluate(
        self,
        sentences: Sequence[Sentence],
        scheme: str | None = None,
        strict: bool = False,
        *,
        decoding: Decoding = _VITERBI,
    ) -> tuple[Scores, list[list[str]]]:
        """Tag labelled sentences, and score the result against their own tags.

        A text with character spans is tagged from that text, as the pipeline would tag it, and scored by offsets.

        Args:
            sentences: a list of `Sentence`, or a `datasets` split.
            scheme: the scheme of their tags. By default it is recognised.
            strict: whether to count only spans that are written as the scheme says. By default spans are read as
                conlleval reads them.
            decoding: the decoder, with any bias and threshold.

        Returns:
            The `Scores`, such as `f1`, and each sentence's predicted tags in the sentences' own scheme.
        """
        found = evaluate(self.core, sentences, scheme, strict, decoding)
        return found.scores, found.tags

    def calibration(
        self, sentences: Sequence[Sentence], scheme: str | None = None, *, decoding: Decoding = _VITERBI
    ) -> Calibration:
        """Tag labelled sentences, and measure whether the spans' scores tell how often they are right.

        Args:
            sentences, scheme, decoding: as `evaluate` takes them.

        Returns:
            The `Calibration`: its `error`, the `bins` of a reliability diagram, and precision and recall at `cutoffs`.
        """
        return evaluate(self.core, sentences, scheme, False, decoding, temperatures=[1.0]).calibration()

    def read(
        self,
        view: View[Item],
        sentences: WordLists,
        columns: SentenceColumns,
        batch_size: int | None,
        decoding: Decoding,
        fixed: FixedTags,
    ) -> list[list[Item]]:
        """Decode each sentence, and return what `view` makes of its path.

        Args:
            view: takes a batch's `ChainCRF` and its paths (B, T), and returns a list for each row.
            sentences, columns, batch_size, decoding, fixed: as `scored_spans` takes them.

        Returns:
            The view's list for each sentence, which is empty for a sentence without words.
        """
        return self.core.read(
            partial(self._with_tensors, view), self._job(sentences, columns, batch_size, decoding, fixed)
        )

    def read_n_best(
        self,
        view: View[Item],
        n: int,
        sentences: WordLists,
        columns: SentenceColumns,
        batch_size: int | None,
        decoding: Decoding,
        fixed: FixedTags,
    ) -> list[list[tuple[list[Item], float]]]:
        """Find each sentence's `n` best paths, and return what `view` makes of each.

        Args:
            view: takes a batch's `ChainCRF` and its paths (B, T), and returns a list for each row.
            n, sentences, columns, decoding, fixed: as `n_best` takes them. A bias changes which paths are best, and
                not the probabilities that are returned.
            batch_size: sentences in a batch. By default batches are sized by their number of tokens.

        Returns:
            For each sentence, pairs of the view's list and the path's probability, best first.
        """
        return self._n_best(
            partial(self._with_tensors, view), n, self._job(sentences, columns, batch_size, decoding, fixed)
        )

    def _job(
        self,
        sentences: Any,
        columns: SentenceColumns,
        batch_size: int | None,
        decoding: Decoding,
        fixed: FixedTags,
        documents: Sequence[Hashable] | None = None,
    ) -> Job:
        """Describe a call. A `Sentence` brings its own columns and document, if the model takes them."""
        if any(map(isinstance, sentences, repeat(Sentence))):
            given = [
                each if isinstance(each, Sentence) else Sentence(each, [UNKNOWN] * len(each)) for each in sentences
            ]
            sentences, taken = [each.words for each in given], self.core.columns
            if columns is None:
                columns = [{name: each.columns[name] for name in taken if name in each.columns} for each in given]
            if documents is None and self.splitting.context:
                documents = [each.document for each in given]
        return Job(sentences, columns, batch_size, decoding, fixed, None, documents)

    def _n_best(self, view: Any, n: int, job: Job) -> list[list[tuple[Any, float]]]:
        return [[(path.found, exp(path.log_prob)) for path in paths] for paths in self.core.rank_paths(view, n, job)]

    @torch.inference_mode()
    def _with_tensors(self, view: View[Item], chains: Chains, paths: np.ndarray) -> list[list[Item]]:
        device = input_device(self.model)
        return view(as_chain(chains.scores, device), torch.from_numpy(paths).to(device))
