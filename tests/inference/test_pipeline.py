from itertools import count, groupby, islice, product

import pytest
import torch
from datasets import ClassLabel, Dataset, List
from transformers import AutoModelForTokenClassification, AutoTokenizer, TokenClassificationPipeline, pipeline
from transformers.pipelines.pt_utils import KeyDataset

from hf_neurocrf import NeuroCRFError, NeuroCRFPipeline, Sentence, Tagger, build_model, train
from hf_neurocrf.tags.schemes import SCHEMES
from tests.tiny import ENCODERS, HEADS, LABELS, SENTENCES, WITH_POS, as_dataset, shake

TEXTS = ["Ada Okafor flew to New Harbour.", "Paris", "We met Bartholomew, in the U.S. today"]


def tagger_for(model, tokenizer, **options):
    return pipeline("token-classification", model=model, tokenizer=tokenizer, **options)


def without_scores(results):
    return [[{key: value for key, value in entity.items() if key != "score"} for entity in found] for found in results]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=lambda scheme: scheme.name)
def test_an_entitys_score_is_the_probability_of_the_paths_that_hold_it(build, head, scheme):
    """With no label ignored, runs of O are groups too."""
    labels = scheme.complete_labels(LABELS)
    model, tokenizer = build("bert", head, labels, scheme=scheme.name)
    text, starts, ends = " Okafor to  Paris", [1, 8, 12], [7, 10, 17]
    paths = torch.tensor(list(product(range(len(labels)), repeat=3)))
    batch = tokenizer([text] * len(paths), return_tensors="pt")
    tags = torch.zeros_like(batch["input_ids"]).masked_scatter(batch["word_mask"].bool(), paths)
    probabilities = model.distribution(**batch).log_prob(tags).exp()

    def groups(tags):
        runs = [list(run) for is_o, run in groupby(range(3), lambda n: tags[n] == "O") if is_o and scheme.has_spans]
        return sorted([*scheme.read(tags), *((run[0], run[-1] + 1, "O") for run in runs)])

    spans = [groups([labels[index] for index in path]) for path in paths]
    expected = [
        {
            "entity_group": name,
            "word": text[starts[first] : ends[stop - 1]],
            "start": starts[first],
            "end": ends[stop - 1],
            "score": pytest.approx(
                probabilities[[(first, stop, name) in held for held in spans]].sum().item(), abs=1e-5
            ),
        }
        for first, stop, name in spans[probabilities.argmax()]
    ]
    assert tagger_for(model, tokenizer)(text, aggregation_strategy="simple", ignore_labels=[]) == expected


@pytest.mark.parametrize("encoder", ["bert", "roberta", "gpt2", "window"])
def test_without_aggregation_each_word_has_one_label_and_its_posterior(build, encoder):
    """The text has an accent, uneven spaces, a word of several pieces and an emoji."""
    model, tokenizer = build(encoder, "full-rank")
    text = "Café  Bartholomew's\u2003U.S. 👍"
    chain = model.distribution(**tokenizer(text, return_tensors="pt"))
    found = tagger_for(model, tokenizer, ignore_labels=[])(text)
    assert [word["word"] for word in found] == ["Café", "Bartholomew", "'s", "U.S.", "👍"]
    for word in found:
        assert list(word) == ["entity", "score", "index", "word", "start", "end"]
        assert text[word["start"] : word["end"]] == word["word"]
        label = chain.argmax()[0, word["index"]]
        assert (word["entity"], word["score"]) == (
            LABELS[label],
            pytest.approx(chain.marginals()[0, word["index"], label].item()),
        )


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER E-PER S-PER", [("PER", "a b"), ("PER", "c")]),
        ("B-PER L-PER U-PER", [("PER", "a b"), ("PER", "c")]),
        ("PER PER O", [("PER", "a b")]),
        ("NOUN NOUN VERB", [("NOUN", "a"), ("NOUN", "b"), ("VERB", "c")]),
    ],
)
def test_entities_are_grouped_by_the_scheme(tmp_path, tags, expected):
    train([Sentence(["a", "b", "c"], tags.split())] * 20, tmp_path, eval_strategy="no")
    for strategy in ("simple", "first", "average", "max"):
        found = pipeline("ner", model=str(tmp_path), aggregation_strategy=strategy)("a b c")
        assert [(entity["entity_group"], entity["word"]) for entity in found] == expected


@pytest.mark.parametrize("encoder", [*ENCODERS, "gpt2"])
def test_empty_texts_keep_their_places(build, encoder):
    tagger = tagger_for(*build(encoder), ignore_labels=[])
    assert list(map(len, tagger(["", "  ", "Paris"]))) == [0, 0, 1]
    assert tagger("") == tagger([]) == []


def test_an_entity_across_a_windows_edge_comes_back_once(build):
    """The head is set to prefer one span over all 2,000 words."""
    model, tokenizer = build()
    with torch.no_grad():
        model.classifier.bias[LABELS.index("I-PER")] = 100
    text = " ".join(["Ada", "Okafor"] * 1000)
    (entity,) = tagger_for(model, tokenizer, aggregation_strategy="simple", stride=8)(text)
    assert (entity["entity_group"], entity["word"]) == ("PER", text)


def test_every_form_of_input_gives_the_same_entities(build):
    tagger = tagger_for(*build(), aggregation_strategy="simple", ignore_labels=[])
    expected = without_scores(map(tagger, TEXTS))
    dataset = Dataset.from_dict({"text": TEXTS})
    for inputs in (TEXTS, tuple(TEXTS), iter(TEXTS), dataset, dataset["text"], KeyDataset(dataset, "text")):
        assert without_scores(tagger(inputs)) == expected
    assert without_scores(tagger(TEXTS, batch_size=2, num_workers=2)) == expected
    assert without_scores(islice(tagger(TEXTS[n % 3] for n in count()), 3)) == expected


def test_split_words_are_kept_as_given(build):
    tagger = tagger_for(*build(), ignore_labels=[], is_split_into_words=True)
    words = ["New York", "\u200b", "a,b"]
    (found,) = tagger(words, delimiter="--")
    assert [(word["word"], word["start"]) for word in found] == [("New York", 0), ("\u200b", 10), ("a,b", 13)]
    assert without_scores(tagger([words, []])) == without_scores([tagger({"tokens": words}), []])


def test_columns_reach_the_model():
    model, tokenizer = build_model(WITH_POS)
    shake(model.classifier)
    tagger, sentence = tagger_for(model, tokenizer, ignore_labels=[]), WITH_POS[0]
    given, bare = tagger([{"words": sentence.words, **sentence.columns}, {"words": sentence.words}])
    batch = tokenizer(sentence.words, is_split_into_words=True, columns=sentence.columns, return_tensors="pt")
    chain = model.distribution(**batch)
    assert [word["score"] for word in given] == pytest.approx(
        chain.marginals()[0, range(7), chain.argmax()[0]].tolist(), abs=1e-5
    )
    assert [word["score"] for word in given] != pytest.approx([word["score"] for word in bare], abs=1e-3)


def test_a_datasets_column_is_known_by_its_training_name_and_its_ids_are_decoded():
    model, tokenizer = build_model(WITH_POS, data_columns={"extra": {"pos": "pos_tags"}})
    shake(model.classifier)
    tagger = NeuroCRFPipeline(model, tokenizer, ignore_labels=[], offset_mapping=None)
    dataset = (
        as_dataset(WITH_POS)
        .rename_column("pos", "pos_tags")
        .cast_column("pos_tags", List(ClassLabel(names=["X", "N"])))
    )
    results = tagger(dataset)
    assert len(results) == 5
    assert list(results) == tagger([{"words": s.words, **s.columns} for s in WITH_POS])
    with pytest.raises(NeuroCRFError, match="no column 'POS'"):
        tagger.tagger.tag([["a"]], [{"POS": ["X"]}])


def test_batches_are_of_like_length(build):
    model, tokenizer = build("window")
    shapes = []
    model.encoder.register_forward_hook(lambda _module, _inputs, output: shapes.append(output[0].shape[:2]))
    tagger_for(model, tokenizer, batch_size=2)(["a", "a b c d", "a", "a b c d"])
    assert shapes == [(2, 4), (2, 1)]


def test_a_model_saved_with_its_backbones_own_tokenizer_keeps_its_ids(build, backbone):
    """This tokenizer puts no space before split words, and the pipeline must not add one."""
    own = AutoTokenizer.from_pretrained(backbone("roberta"))
    model, seen = build("roberta")[0], []
    model.encoder.register_forward_pre_hook(
        lambda _m, _a, inputs: seen.extend(inputs["input_ids"].tolist()), with_kwargs=True
    )
    tagger_for(model, own)("Ada left Paris")
    assert seen == [own(["Ada", "left", "Paris"], is_split_into_words=True)["input_ids"]]


def test_other_models_keep_the_stock_pipeline(backbone, build):
    model, tokenizer = (
        AutoModelForTokenClassification.from_pretrained(backbone()),
        AutoTokenizer.from_pretrained(backbone()),
    )
    for task in ("ner", "token-classification"):
        tagger = pipeline(task, model=model, tokenizer=tokenizer)
        assert type(tagger) is TokenClassificationPipeline
        assert tagger(TEXTS) == TokenClassificationPipeline(model=model, tokenizer=tokenizer)(TEXTS)
    assert type(tagger_for(*build())) is NeuroCRFPipeline


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([["a"]], {}, "is_split_into_words=True"),
        ([None], {}, "expected a text"),
        ({"sentence": "a"}, {}, "needs text, tokens or words"),
        ("a", {"top_k": 2}, "no argument top_k"),
    ],
)
def test_bad_input_is_refused(build, inputs, options, message):
    with pytest.raises(NeuroCRFError, match=message):
        tagger_for(*build())(inputs, **options)


def test_the_pipeline_and_the_tagger_agree(build):
    model, tokenizer = build("bert", "full-rank")
    sentences = [s.words for s in SENTENCES]
    found = tagger_for(model, tokenizer)(sentences, is_split_into_words=True, ignore_labels=[])
    assert [[word["entity"] for word in words] for words in found] == Tagger(model, tokenizer).tag(sentences)
