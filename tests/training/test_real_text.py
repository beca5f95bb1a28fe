"""Models that learn from clean text, and tag text in any case and shape."""

import json
import unicodedata
from collections import Counter
from dataclasses import replace

import pytest
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, pipeline

from hf_neurocrf import (
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Sentence,
    Splitting,
    Tagger,
    build_model,
    export_bundle,
    sentence_from_text,
    train,
)
from hf_neurocrf.runtime import load
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.tags.spans import UNKNOWN
from hf_neurocrf.text.cleaning import CLEANINGS
from hf_neurocrf.training.encoding import PassageEncoder, encode_passages
from hf_neurocrf.training.preparing.examples import as_examples
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.recasing import RecasedRows
from tests import invented
from tests.tiny import SENTENCES, as_dataset, save_token_classifier


def found_in(tagger, text):
    entities = tagger(text)
    assert all(each["word"] == text[each["start"] : each["end"]] for each in entities)
    return [(each["word"], each["entity_group"]) for each in entities]


@pytest.fixture(scope="module")
def taggers(tmp_path_factory):
    """The pipeline and the bundle of one model."""
    folder = tmp_path_factory.mktemp("real-text")
    alone = [
        sentence_from_text(name, [(0, len(name), kind)]) for kind, names in invented.NAMES.items() for name in names
    ]
    run = train(invented.texts(300) + alone, folder / "model", num_train_epochs=15, adversarial=0, validation_size=0)
    export_bundle(run.model, run.tokenizer, folder / "bundle")
    return pipeline("ner", str(folder / "model"), aggregation_strategy="simple"), load(folder / "bundle")


@pytest.mark.parametrize(
    ("text", "person", "place"),
    [
        ("ada okafor flew to norbury on day 3", "ada okafor", "norbury"),
        ("ADA OKAFOR FLEW TO NORBURY ON DAY 3", "ADA OKAFOR", "NORBURY"),
        ("ADA OKAFOR flew to NORBURY on day 3", "ADA OKAFOR", "NORBURY"),
        ("Ada Okafor🎉 flew to 🇫🇷Norbury™ on day 3", "Ada Okafor", "Norbury"),
        ("Ada Oka-\nfor flew to Nor\xad\nbury on day 3", "Ada Oka-\nfor", "Nor\xad\nbury"),
        ("<p><b>Ada</b> Okafor flew to _Norbury_ on day 3</p>", "Ada</b> Okafor", "Norbury"),
        ("Ada Okafor\tNorbury", "Ada Okafor", "Norbury"),
        (r"thanks,\nAda Okafor\nNorbury", "Ada Okafor", "Norbury"),
        ("name=Ada Okafor&city=Norbury", "Ada Okafor", "Norbury"),
    ],
)
def test_names_are_found_in_text_as_it_comes(taggers, text, person, place):
    for tagger in taggers:
        assert {(person, "PER"), (place, "LOC")} <= {*found_in(tagger, text)}


PLACES = {"COUNTRY": ["España", "México", "Perú", "Japón"], "CITY": ["Málaga", "Córdoba", "Jaén", "Mérida", "Soria"]}


def spanish(form):
    places = [(unicodedata.normalize(form, name), kind) for kind, names in PLACES.items() for name in names]
    return [
        Sentence([*opening.split(), name, "."], [*"O" * len(opening.split()), f"B-{kind}", "O"])
        for opening in ("Vive en", "Fue a", "Está en")
        for name, kind in places
    ]


@pytest.mark.parametrize("learnt", ["NFC", "NFD"])
def test_composed_and_decomposed_accents_give_the_same_answer(tmp_path, learnt):
    run = train(spanish(learnt), tmp_path, validation_size=0, adversarial=0)
    tagger = Tagger(run.model, run.tokenizer)
    for form in ("NFC", "NFD"):
        sentences = spanish(form)
        assert tagger.tag([each.words for each in sentences]) == [each.tags for each in sentences]
        assert found_in(tagger, f"Vive en {sentences[2].words[2]}.") == [(sentences[2].words[2], "COUNTRY")]
        assert 1 not in run.tokenizer(sentences[0].words, is_split_into_words=True)["input_ids"]


def without_cleanings(settings):
    """As a release before them saved a splitting."""
    return {name: value for name, value in settings.items() if name not in ("cleanings", "restores_case")}


@pytest.mark.parametrize(
    ("sentences", "unit", "left_out"),
    [
        (spanish("NFC"), {}, set()),
        (spanish("NFD"), {}, {"accents"}),
        (spanish("NFC"), {"unit": "pattern", "pattern": r"\S+"}, {"markup", "escapes", "emoji"}),
        ([Sentence(["Ada", "left"], ["NOUN", "VERB"])], {}, {"markup", "escapes", "emoji"}),
    ],
)
def test_an_earlier_model_gets_the_cleanings_that_cannot_harm_it(tmp_path, sentences, unit, left_out):
    model, tokenizer = build_model(sentences, splitting=Splitting(**unit, cleanings=()))
    export_bundle(model, tokenizer, tmp_path)
    settings = json.loads((tmp_path / "bundle.json").read_text())
    old = without_cleanings(settings["splitting"])
    (tmp_path / "bundle.json").write_text(json.dumps(settings | {"splitting": old, "format_version": 1}))
    for tagger in (load(tmp_path), Tagger(model, tokenizer.with_settings({"text_splitting": old}))):
        assert {*CLEANINGS} - {*tagger.splitting.cleanings} == {"capitals", *left_out}


@pytest.mark.parametrize(
    ("text", "span", "left_out"),
    [
        ("call __init__ now", "__init__", {"markup"}),
        ("use a <div> there", "<div>", {"markup"}),
        ("buy Intel™ now", "Intel™", {"emoji"}),
        (r"print \n now", r"\n", {"escapes"}),
        ("ask <b>Ada</b> Lund🎉 now", "Ada</b> Lund", set()),
        ("Ada", "Ada", {"markup", "escapes", "emoji"}),
    ],
)
def test_marks_stay_if_the_training_spans_hold_them(text, span, left_out):
    spans = [(start := text.index(span), start + len(span), "X")]
    _, tokenizer = build_model([sentence_from_text(text, spans)] * 3)
    assert {*CLEANINGS} - {*tokenizer.splitting.cleanings} == left_out
    assert {*spans[0][:2]} <= {edge for found in tokenizer.split(text).ranges for edge in found}


def test_spans_that_cross_an_html_line_break_turn_that_break_off():
    _, tokenizer = build_model([sentence_from_text("Write to 1 High St<br>Norbury now", [(9, 29, "ADDRESS")])] * 3)
    assert "lines" not in tokenizer.splitting.breaks


def test_a_tokens_offsets_reach_the_end_of_a_cleaned_word(build):
    text = "to Par-\nis"
    offsets = build("bert")[1](text, return_offsets_mapping=True, add_special_tokens=False)["offset_mapping"]
    assert [text[start:end] for start, end in offsets] == ["to", "Par-\nis"]


def test_a_tokens_offsets_leave_out_an_emoji_that_the_stock_tokenizer_joins_to_it(backbone):
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(backbone(), text_unit="token-words")
    offsets = tokenizer("Paris😀 at™ to", return_offsets_mapping=True, add_special_tokens=False)["offset_mapping"]
    assert offsets == [(0, 5), (7, 9), (7, 9), (11, 13)]


@pytest.mark.slow
def test_an_upgraded_checkpoint_is_given_a_case_by_its_tokenizer_tagger_and_bundle(backbone, tmp_path):
    folder = save_token_classifier(backbone("roberta"), tmp_path / "stock")
    model, stock = NeuroCRFForTokenClassification.from_token_classifier(folder), AutoTokenizer.from_pretrained(folder)
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(folder)
    tokenizer.splitting = tokenizer.splitting_for(model.config)
    export_bundle(model, tokenizer, tmp_path / "bundle")
    assert tokenizer("ada okafor")["input_ids"] == tokenizer("Ada Okafor")["input_ids"]
    for tagger in (Tagger(model, stock), load(tmp_path / "bundle")):
        lower, cased = (
            [each["score"] for each in tagger(text, ignore_labels=[])] for text in ("ada okafor", "Ada Okafor")
        )
        assert lower == cased
    tokenizer.splitting = replace(tokenizer.splitting, restores_case=False)
    assert tokenizer("ada okafor")["input_ids"] != tokenizer("Ada Okafor")["input_ids"]


def recased_rows(build, sentences, encoder="roberta", context_tokens=None):
    model, tokenizer = build(encoder)
    passages = as_passages(as_examples(sentences, SCHEMES["IOB2"]), Splitting(), None)
    rows = encode_passages(passages, tokenizer, model.config, context_tokens)
    return RecasedRows(rows, passages, PassageEncoder(passages, tokenizer, model.config), 1), tokenizer


def texts_of(rows, tokenizer, epoch):
    rows.start_epoch(epoch)
    loaded = [row for batch in DataLoader(rows, 7, collate_fn=list) for row in batch]
    assert all([label for label in row["labels"] if label != -100] == [1, 2, 0, 0, 3, 4, 0] for row in loaded)
    return [tokenizer.decode(row["input_ids"], skip_special_tokens=True).strip() for row in loaded]


def test_each_epoch_recases_other_passages_and_keeps_their_labels(build):
    rows, tokenizer = recased_rows(build, SENTENCES[:1] * 1000)
    first, second, again = (texts_of(rows, tokenizer, epoch) for epoch in (0, 1, 0))
    assert first == again != second
    text = " ".join(SENTENCES[0].words)
    assert Counter(first) == pytest.approx({text: 800, text.lower(): 150, text.upper(): 50}, abs=30)


def test_sentences_that_are_read_together_are_recased_together(build):
    sentences = [replace(SENTENCES[0], document=number // 2) for number in range(100)]
    texts = texts_of(*recased_rows(build, sentences, context_tokens=1000), epoch=0)
    assert texts[::2] == texts[1::2]
    assert len({*texts}) == 3


def test_a_dataset_with_unknown_tags_and_an_empty_row_trains(tmp_path):
    sentences = [Sentence([], []), Sentence(["Ada", "left"], ["B-PER", UNKNOWN]), *SENTENCES * 8]
    assert train(as_dataset(sentences), tmp_path, validation_size=0, num_train_epochs=2).model.config.num_labels == 9
