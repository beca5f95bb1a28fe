"""The commands that give scores."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.corpus.conll import read_predictions, write_predictions
from hf_neurocrf.corpus.sentence import Columns
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.scoring import score_tags


def evaluate(
    model: options.Model,
    file: Annotated[
        str | None, Argument(help="A CoNLL column file, or a split of the dataset (by default test).")
    ] = None,
    predictions: options.Predictions = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    decoder: options.Decoder = "viterbi",
    beam_size: options.BeamSize = None,
    label_bias: options.LabelBias = None,
    threshold: options.Threshold = 0.0,
    device: options.Device = "cpu",
    revision: options.Revision = None,
    dataset: options.Dataset = None,
    dataset_config: options.DatasetConfig = None,
    word_column: options.WordColumn = None,
    tag_column: options.TagColumn = None,
    pos_column: options.PosColumn = None,
    extra_columns: options.ExtraColumns = None,
    unknown_tag: options.UnknownTag = None,
    scheme: options.SchemeName = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score a model on a file. It reads the columns that it was trained on, unless told otherwise."""
    if not (file or dataset):
        raise NeuroCRFError("give a file, or --dataset")
    options.check_new_file(predictions)
    decoding = options.choose_decoding(decoder, beam_size, label_bias, threshold)
    tagger = Tagger.from_pretrained(model, device, revision)
    config = tagger.model.config
    columns = options.choose_columns(
        Columns(**config.data_columns or {}), word_column, tag_column, pos_column, extra_columns, unknown_tag
    )
    if unused := columns.extra.keys() - tagger.tokenizer.column_names:
        raise NeuroCRFError(f"the model was not trained with a {min(unused)} column")
    scheme = scheme or (None if config.tag_scheme.has_spans else config.scheme)
    sentences = options.Source(dataset, dataset_config, columns, scheme, encoding).read(file or "test")
    scores, predicted = tagger.evaluate(sentences, scheme, strict, decoding=decoding)
    if predictions:
        write_predictions(predictions, sentences, predicted, columns.unknown_tag)
    print_scores(scores, as_json)


def score(
    file: Annotated[Path, Argument(help="A column file that ends in the gold tag and the predicted one.")],
    strict: options.Strict = False,
    as_json: options.Json = False,
    tag_column: Annotated[int, Option(help="The column of the gold tags: from 1, or -1 for the last.")] = -2,
    word_column: Annotated[str | None, Option(help="Taken as by the other commands, though no word is scored.")] = None,
    predicted_column: Annotated[int, Option(help="The column of the predicted tags.")] = -1,
    unknown_tag: options.UnknownTag = None,
    scheme: options.SchemeName = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score predicted tags against gold ones, as conlleval does."""
    gold, predicted = read_predictions(
        file, tag_column, predicted_column, scheme=scheme, encoding=encoding, unknown_tag=unknown_tag
    )
    print_scores(score_tags(gold, predicted, scheme_of_data(gold, scheme), strict), as_json)
