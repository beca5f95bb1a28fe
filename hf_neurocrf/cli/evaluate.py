"""The commands that give scores."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.calibration_plot import check_plot_file, plot_calibration
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.cli.rule_options import RuleOptions
from hf_neurocrf.cli.sources import Files, Source, column, concatenated, names_in
from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.formats.registry import FORMATS, choose_format
from hf_neurocrf.corpus.pairing import score_corpora
from hf_neurocrf.corpus.predictions import check_predictions_file, write_predictions
from hf_neurocrf.corpus.reading import read_corpus, read_predicted, read_predicted_texts, read_predictions
from hf_neurocrf.corpus.sources.coverage import only_types
from hf_neurocrf.corpus.sources.empty_texts import NEGATIVE
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import listed, printable
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.scoring import Scores, score_in_detail

if TYPE_CHECKING:
    from hf_neurocrf.runtime.entities import TextTagger

logger = logging.getLogger(__name__)


def evaluate(
    source: Source,
    choices: options.DecodingOptions,
    rule_options: RuleOptions,
    text: options.TextOptions,
    model: options.ModelOrBundle,
    files: Annotated[list[str] | None, options.data_argument("test")] = None,
    types: Annotated[
        str | None, Option(help="Score only these types, with commas between them, as if there were no others.")
    ] = None,
    predictions: options.Predictions = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    calibration: Annotated[
        bool, Option("--calibration", help="Also report whether the spans' scores tell how often they are right.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw reliability, and precision against recall, in this new .png, .svg or .pdf file.")
    ] = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Score a model or a bundle on a file. It reads the columns that it was trained on, unless told otherwise.

    Texts with character spans are tagged as the pipeline tags them, and scored by their offsets.
    """
    files = source.require(files, "test")
    check_predictions_file(predictions)
    if plot:
        check_plot_file(plot)
    from hf_neurocrf.inference.taggers import open_tagger
    from hf_neurocrf.runtime import evaluation

    decoding = replace(choices.decoding(), rules=rule_options.rules())
    tagger = open_tagger(model, device, revision)
    decoding = tagger.with_own_rules(decoding)
    tagger.core.splitting = tagger.core.splitting.overruled(**asdict(text))
    sentences, scheme, columns = read_for_model(source, files, tagger)
    sentences = one_corpus(sentences, scheme, NEGATIVE)
    sentences = sentences if types is None else only_types(sentences, names_in(types))
    found = evaluation.evaluate(tagger.core, sentences, scheme, strict, decoding, [1.0] if calibration or plot else [])
    _check_types(found.scores, types, tagger)
    effect = None
    if decoding.rules:
        effect = found.changes_from(
            evaluation.evaluate(tagger.core, sentences, scheme, strict, replace(decoding, rules=None))
        )
    if (inner := found.scores.inner) and not inner.gold:
        logger.warning(
            f"no spans overlap in the data, and {inner.predicted:,} of the model's lie inside another: if nobody "
            "looked for those, give --outermost"
        )
    print_scores(found.scores, as_json, found.calibration() if calibration else None, sentences, effect)
    if predictions:
        write_predictions(predictions, sentences, found.tags, columns.unknown_tag, found.spans)
    if plot:
        plot_calibration(found.calibration(), plot)


def _check_types(scores: Scores, types: str | None, tagger: "TextTagger") -> None:
    """Refuse a named type that neither the model nor the data has, or else say if the data lacks one of the model's."""
    in_data = {name for name, row in scores.types.items() if row.gold}
    if types is not None:
        in_model = set(tagger.core.labels.types) - {""}
        if unknown := set(names_in(types)) - in_data - in_model:
            raise NeuroCRFError(
                f"neither the data nor the model has {listed(unknown)}; the model has {listed(in_model)}"
            )
    elif scores.f1 is not None and in_data and (absent := scores.types.keys() - in_data):
        logger.warning(
            f"the data marks no {listed(absent)}, so all that the model finds of that counts as wrong: if nobody "
            f"looked for it, give --types {shlex.quote(printable(','.join(sorted(in_data))))}"
        )


def read_for_model(
    source: Source, names: list[str], tagger: "TextTagger"
) -> tuple[Sequence[Sentence], str | None, Columns]:
    """Read data as the model's own was read. Return it with its scheme, if that is known already, and its columns."""
    columns, own = source.columns(Columns(**tagger.data_columns)), tagger.core.labels.scheme
    if unused := columns.extra.keys() - tagger.core.columns:
        raise NeuroCRFError(f"the model was not trained with a {min(unused)} column")
    scheme = source.scheme or (None if own.has_spans else own.name)
    source = replace(source, scheme=scheme)
    return concatenated([_read(source, name, columns) for name in names]), scheme, columns


def _read(source: Source, name: str, columns: Columns) -> Sequence[Sentence]:
    """Read the data with the model's columns, unless it is a file of texts with spans that has no such columns."""
    given = source.columns(Columns())
    is_records = not source.dataset and FORMATS[choose_format(Path(name), source.input_format)].holds_text
    if not is_records or given == columns:
        return source.read(name, columns)
    if not any(isinstance(chosen, int) for chosen in (columns.word, *columns.tags)):
        with suppress(NeuroCRFError):
            return source.read(name, columns)
    with suppress(NeuroCRFError):
        if (texts := source.read(name, given))[0].source:
            return texts
    return source.read(name, columns)


def score(
    files: Files,
    file: Annotated[
        Path, Argument(help="A file whose columns named gold and predicted, or else its last two, hold the tags.")
    ],
    predicted_file: Annotated[
        Path | None, Argument(help="The same words or texts with predicted labels. FILE is then the gold corpus.")
    ] = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    predicted_column: Annotated[str | None, Option(help="The column of the predicted tags.")] = None,
) -> None:
    """Score predicted tags against gold ones, as conlleval does, in one file or in two."""
    chosen = None if predicted_column is None else column(predicted_column)
    if predicted_file:
        columns, reading = files.columns(Columns()), files.reader_options()
        expected = read_corpus(file, columns, **reading)
        is_alike = file.suffixes == predicted_file.suffixes and chosen is None and columns.tag is None
        reading["seeks_layers"] = is_alike and any(each.inner_spans() for each in expected)  # or one may hold gold tags
        found = read_predicted(predicted_file, columns, chosen, **reading)
        print_scores(score_corpora(expected, found, files.scheme, strict), as_json)
        return
    if chosen is None and not files.tag_columns and (texts := read_predicted_texts(file, **files.reader_options())):
        print_scores(score_corpora(*texts, files.scheme, strict), as_json)
        return
    gold, predicted = read_predictions(file, files.columns(Columns()), chosen, **files.reader_options())
    print_scores(score_in_detail(gold, predicted, scheme_of_data(gold, files.scheme), strict), as_json)
