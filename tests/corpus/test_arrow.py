import evaluate
import pytest
from datasets import ClassLabel, Dataset, List, load_from_disk
from torch.testing import assert_close

from hf_neurocrf import SPAN_METRIC, Columns, DatasetSentences, NeuroCRFError, encode_sentences, train
from tests.tiny import LABELS, SENTENCES, WITH_POS, as_dataset


def test_class_labels_and_strings_read_alike_by_name_or_number():
    strings = as_dataset(WITH_POS)
    ids = strings.cast_column("ner_tags", List(ClassLabel(names=LABELS))).with_format("torch")
    for dataset, columns in [(strings, Columns(extra={"pos": "pos"})), (ids, Columns(1, "ner_tags", {"pos": -1}))]:
        sentences = DatasetSentences(dataset, columns)
        assert list(sentences) == WITH_POS
        assert (sentences[-1], list(sentences[1:3])) == (WITH_POS[-1], WITH_POS[1:3])


def test_a_dataset_on_disk_stays_there_and_trains_as_a_list_does(tmp_path):
    as_dataset(SENTENCES * 4).save_to_disk(tmp_path / "data")
    dataset = load_from_disk(tmp_path / "data")
    from_arrow, from_list = (
        train(data, tmp_path / name, max_steps=3) for name, data in [("a", dataset), ("b", SENTENCES * 4)]
    )
    assert_close(from_arrow.model.state_dict(), from_list.model.state_dict(), rtol=0, atol=0)
    assert encode_sentences(dataset, from_arrow.tokenizer, from_arrow.model.config).cache_files


@pytest.mark.parametrize(
    ("columns", "chosen", "message"),
    [
        (
            {"tokens": [["a"]], "upos": [["X"]]},
            None,
            "no tag column ner_tags or tags or labels: choose one of tokens, upos",
        ),
        ({"tokens": [["a"]], "tags": [["O"]]}, Columns(word="text"), "no word column text"),
        ({"tokens": [["a"]], "tags": [["O"]]}, Columns(tag=1), "must differ"),
        ({"tokens": [["a"]], "tags": [[0]]}, None, "lists of strings or of ClassLabel ids"),
        ({"tokens": ["a"], "tags": [["O"]]}, None, "the column tokens must hold lists"),
        ({"tokens": [["a"], ["b"]], "tags": [["O"], ["O", "O"]]}, None, "row 1 .* 1 words but 2 values"),
        ({"tokens": [["a"], ["b"]], "tags": [["O"], None]}, None, "row 1 .* tags is missing"),
    ],
)
def test_a_malformed_dataset_is_refused(columns, chosen, message):
    with pytest.raises(NeuroCRFError, match=message):
        list(DatasetSentences(Dataset.from_dict(columns), chosen))


def test_an_unlabelled_word_is_not_read_as_the_last_class():
    dataset = Dataset.from_dict({"tokens": [["a"]], "tags": [[-1]]}).cast_column("tags", List(ClassLabel(names=LABELS)))
    with pytest.raises(NeuroCRFError, match="tags is missing"):
        list(DatasetSentences(dataset))


def test_the_span_metric_is_an_evaluate_module():
    """The whole suite runs offline."""
    metric = evaluate.load(SPAN_METRIC)
    metric.add_batch(predictions=[["U-X", "U-X"]], references=[["B-X", "L-X"]])
    scores = metric.compute(predictions=[["U-Y", "O"]], references=[["U-Y", "O"]])
    assert (scores["precision"], scores["recall"], scores["accuracy"]) == pytest.approx((1 / 3, 1 / 2, 1 / 2))
    assert scores["types"]["Y"]["f1"] == 1
    assert metric.compute(predictions=[["I-X"]], references=[["B-X"]], strict=True)["f1"] == 0


def test_the_span_metric_passes_over_fillers():
    gold, predicted = [["B-PER", "X", "I-PER", "B-LOC"]], [["B-PER", "O", "I-PER", "X"]]
    scores = evaluate.load(SPAN_METRIC).compute(predictions=predicted, references=gold)
    assert (scores["precision"], scores["recall"], set(scores["types"])) == (1, 0.5, {"PER", "LOC"})


def test_a_generator_of_sentences_is_encoded_whole(build):
    model, tokenizer = build()
    assert len(encode_sentences(iter(SENTENCES), tokenizer, model.config)) == len(SENTENCES)
