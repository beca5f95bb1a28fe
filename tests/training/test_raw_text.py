"""Training on texts with character spans, and the splitting that a model gets from its data."""

import logging
import re
from dataclasses import replace

import pytest
from transformers import pipeline

from hf_neurocrf import (
    NeuroCRFError,
    Sentence,
    Splitting,
    Tagger,
    build_model,
    encode_sentences,
    sentence_from_text,
    train,
)
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.training.preparing.examples import as_examples
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.preparing.run_data import RunData
from tests.tiny import SENTENCES, SMALL_ENCODERS, save_backbone

LANGUAGES = {
    "Korean": ["[서울]에서 왔다.", "나는 [부산]으로 간다.", "우리는 집에서 잤다."],
    "Thai": ["ฉันไป[เชียงใหม่]เมื่อวาน", "เขาอยู่ที่[ภูเก็ต]แล้ว", "ฉันอยู่บ้าน"],
    "Japanese": ["[東京]へ行きます。", "[パリ]ホテルは高い。", "家へ行きます。"],
    "Chinese": ["我住在[北京]。", "他去[上海]了。", "他在家。"],
    "Turkish": ["[İstanbul]'da oturuyor.", "Dün [İzmir]'e gitti.", "Dün eve geldi."],
    "French": ["Vive l'[Espagne] !", "Il vient d'[Italie].", "Il aime l'eau."],
}
QUICK = {"validation_size": 0, "disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no"}


def marked(text):
    """A text whose places stand in brackets."""
    found = enumerate(re.finditer(r"\[.*?\]", text, re.DOTALL))
    spans = [(match.start() - 2 * n, match.end() - 2 * n - 2, "LOC") for n, match in found]
    return sentence_from_text(re.sub(r"[\[\]]", "", text), spans)


def found_in(folder, sentences):
    tag = pipeline("ner", model=str(folder), aggregation_strategy="simple")
    results = tag([sentence.annotation.text for sentence in sentences])
    return [[(e["start"], e["end"], e["entity_group"]) for e in entities] for entities in results]


def splitting_of(sentences, **options):
    return build_model(sentences, **options)[1].splitting


@pytest.mark.parametrize("encoder", [*SMALL_ENCODERS, "bert", "roberta"])
def test_spans_that_end_inside_words_are_learnt_and_found_in_raw_text(tmp_path, encoder):
    texts = [text for examples in LANGUAGES.values() for text in examples]
    sentences, options = list(map(marked, texts)), {"learning_rate": 0.02, "max_steps": 100}
    if encoder not in SMALL_ENCODERS:
        encoder = save_backbone(tmp_path / "backbone", encoder, letters="".join(texts))
        options["head_learning_rate"] = 0.02
    result = train(sentences * 2, tmp_path / "model", encoder=encoder, **options, **QUICK)
    assert found_in(tmp_path / "model", sentences) == [sentence.annotation.spans for sentence in sentences]
    assert (result.scores.f1, result.scores.mode) == (1, "offsets")


@pytest.mark.parametrize(
    ("language", "unit"),
    [
        ("Korean", "characters"),
        ("Thai", "characters"),
        ("Japanese", "characters"),
        ("Chinese", "words"),
        ("Turkish", "pieces"),
        ("French", "pieces"),
    ],
)
def test_the_coarsest_unit_that_reaches_the_spans_is_chosen_and_named(caplog, language, unit):
    with caplog.at_level(logging.INFO, "hf_neurocrf"):
        assert splitting_of(list(map(marked, LANGUAGES[language]))).unit == unit
    assert re.search(rf"split into {unit}.* reaches 100.0% of the training spans", caplog.text)


def test_a_unit_that_misses_spans_draws_a_warning_and_they_count_as_misses(tmp_path, caplog):
    sentences = list(map(marked, [*LANGUAGES["French"], "Vive [Paris] !", "Vive [Rome] !"]))
    result = train(sentences * 4, tmp_path, encoder="features", text_unit="words", max_steps=100, **QUICK)
    assert "reaches 50.0% of the training spans" in caplog.text
    assert (result.scores.recall, result.scores.unreachable) == (0.5, 8)


def as_rows(sentences, splitting):
    passages = as_passages(as_examples(sentences, SCHEMES["IOB2"]), splitting, None)
    return [passage.as_sentence(SCHEMES["IOB2"]) for passage in passages]


def test_the_units_of_a_text_do_not_depend_on_its_labels():
    rows = [as_rows([marked(text)], Splitting()) for text in ("[서울]에서 왔다", "서울에서 왔[다]", "서울에서 왔다")]
    assert [row.words for (row,) in rows] == [["서울에서", "왔다"]] * 3


def test_edited_tags_and_split_sentences_among_texts_get_the_same_units():
    text = marked("[서울]에서")
    data = [text, replace(text, tags=["B-CITY", "O"]), Sentence(["서울", "역"], ["B-LOC", "O"])]
    rows = as_rows(data, Splitting("characters"))
    assert [" ".join(row.tags) for row in rows] == ["B-LOC I-LOC O O", "B-CITY I-CITY O O", "B-LOC I-LOC O"]


def test_tags_that_part_a_span_change_the_texts_spans():
    parted = replace(sentence_from_text("Oslo Bergen", [(0, 11, "LOC")]), tags=["B-LOC", "B-LOC"])
    assert parted.annotation.spans == [(0, 4, "LOC"), (5, 11, "LOC")]
    assert replace(parted, source=parted.annotation, tags=["I-LOC", "I-LOC"]).annotation == parted.annotation


def test_io_tags_leave_a_texts_adjacent_spans_apart():
    text = sentence_from_text("Oslo Bergen line", [(0, 4, "LOC"), (5, 11, "LOC")])
    assert replace(text, tags=["I-LOC", "I-LOC", "O"]).annotation.spans == [(0, 4, "LOC"), (5, 11, "LOC")]


def test_encoding_for_a_trainer_of_ones_own_warns_of_spans_out_of_reach(build, caplog):
    model, tokenizer = build()
    encode_sentences([marked("[서울]에서")], tokenizer, model.config)
    assert "reaches 0.0% of the training spans. The rest cannot be found, which tokens" in caplog.text


def test_an_empty_text_is_never_all_that_is_held_out(tmp_path):
    texts = [marked(text) for text in ["To [Oslo].", "To [Lima].", "To [Bern].", "", "To [Rome]."]]
    assert train(texts, tmp_path / "a", encoder="features", max_steps=1, disable_tqdm=True).scores.words == 3
    with pytest.raises(NeuroCRFError, match="training needs at least one"):
        train(texts[3:], tmp_path / "b")


@pytest.mark.parametrize(("opening", "held_out"), [("We agree.", 0), ("We met in [Oslo].", 6)])
def test_the_ends_of_documents_are_not_held_out_if_they_have_every_span_of_a_type(opening, held_out):
    data = RunData.prepare([marked(f"{n}: {opening}\n\nSigned in [Rome] {n}") for n in range(6)], None, None, None)
    assert any(text.spans for text in data.training)
    assert sum(text.annotation.text.startswith("Signed") for text in data.validation) == held_out


def test_validation_scores_texts_as_the_pipeline_tags_them(tmp_path):
    training, validation = [marked("Vive [Paris] !")] * 8, [marked("Vive [Paris] !"), marked("Vive [Par]is !")]
    result = train(training, tmp_path, validation=validation, encoder="features", num_train_epochs=8, disable_tqdm=True)
    assert result.kept["f1"] == result.scores.f1 == 0.5


def test_a_model_that_learnt_spans_across_lines_finds_them(tmp_path):
    letters = [marked(f"Send it to\n\n[{n} Harbour Road\nPort Arden]\n\nThanks") for n in range(8)]
    result = train(letters, tmp_path, encoder="features", max_steps=60, **QUICK)
    assert result.tokenizer.splitting.breaks == ("paragraphs", "sentences")
    assert found_in(tmp_path, letters[:1]) == [letters[0].annotation.spans]


def test_documents_are_trained_on_as_their_sentences_and_the_encoder_then_sees_no_more(tmp_path, backbone):
    document = marked(" ".join(["Ada flew to [New Harbour].", "We stayed in [Paris]!"] * 100))
    rows = as_rows([document], Splitting())
    assert len(rows) == 200
    assert (rows[1].words, rows[1].tags) == ("We stayed in Paris !".split(), "O O O B-LOC O".split())
    result = train([document], tmp_path, encoder=backbone(), max_steps=1, disable_tqdm=True)
    longest = len(result.tokenizer("Ada flew to New Harbour.")["input_ids"])
    assert Tagger.from_pretrained(tmp_path).splitting.max_tokens == longest > 16
    assert result.split == "validation"


@pytest.mark.parametrize(("stop", "longest"), [(["."], 6), ([], 130)])
def test_a_file_with_no_sentence_breaks_is_cut_into_rows_but_never_inside_a_span(tmp_path, stop, longest):
    words, tags = ["We", "saw", "Port", "New", "Harbour", *stop], ["O", "O", "B-LOC", "I-LOC", "I-LOC", "O"]
    whole = Sentence(words * 300, tags[: len(words)] * 300)
    rows = as_rows([whole], Splitting())
    assert [tag for row in rows for tag in row.tags] == whole.tags
    assert max(len(row.words) for row in rows) == longest
    assert not [row for row in rows if row.tags[0] == "I-LOC"]
    assert train([whole], tmp_path, encoder="features", max_steps=40, disable_tqdm=True).scores.f1 == 1


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("a well-known man did n't come", "a well-known man didn't come"),
        ("a well - known U.S. man", "a well-known U.S. man"),
        ("Vive l' Espagne", "Vive l'Espagne"),
        ("İzmir 'e gitti", "İzmir'e gitti"),
        ("ask @ ada", "ask @ada"),
        ("研究 生命 的 起源", "研究生命的起源"),
        ("ฉัน ไป เชียงใหม่", "ฉันไปเชียงใหม่"),
        ("서울 은 크다", "서울은 크다"),
        ("서 울 에 서", "서울에서"),
        ("4 Elm Ave., Port Arden, #2 (rear)", "4 Elm Ave., Port Arden, #2 (rear)"),
        ('she didn\'t say "no"', 'she didn\'t say "no"'),
        ("Elm Ave., ( rear ) Arden, 1,200", "Elm Ave., (rear) Arden, 1,200"),
        ("Ada 's house, Port - Arden, 10-12", "Ada's house, Port-Arden, 10-12"),
        ("Arden , Elm Ave. #2 (rear)", "Arden, Elm Ave. #2 (rear)"),
    ],
)
def test_a_model_trained_on_split_words_splits_raw_text_into_them(words, text):
    sentence = Sentence(words.split(), ["B-LOC"] * len(words.split()))
    assert splitting_of([sentence] * 3).split(text).words == words.split()


def test_words_that_keep_their_punctuation_are_tagged_in_raw_text_as_they_were_learnt(tmp_path):
    tags = ["B-NUMBER", "B-STREET", "I-STREET", "B-UNIT", "I-UNIT", "B-TOWN", "B-STATE"]
    texts = [f"{n} Harbour Terr. Flat #{n}, {town}, ZZ" for n, town in enumerate(["Arden", "Elmby", "Oakton"] * 3)]
    train([Sentence(text.split(), tags) for text in texts], tmp_path, encoder="features", max_steps=40, **QUICK)
    found = pipeline("ner", model=str(tmp_path), aggregation_strategy="simple")(texts[0])
    assert [each["word"] for each in found] == ["0", "Harbour Terr.", "Flat #0,", "Arden,", "ZZ"]
    assert len(Tagger.from_pretrained(tmp_path).splitting.split(texts[0]).passages) == 1


@pytest.mark.parametrize(
    "others",
    [
        ["play some jazz"] * 1000,  # too few words keep a mark
        ["it rained , we left , they stayed , all slept"] * 3,  # more marks were cut off than kept
        ["研究 生命 的 起源"] * 3,
    ],
)
def test_a_few_words_that_keep_a_mark_do_not_stop_marks_from_being_cut_off(others):
    rows = [text.split() for text in [*others, *["play hello, world"] * 3]]
    splitting = splitting_of([Sentence(words, ["B-LOC"] * len(words)) for words in rows])
    assert splitting.split("play jazz, please!").words == ["play", "jazz", ",", "please", "!"]


@pytest.mark.parametrize(
    ("rows", "breaks"),
    [
        (["Harbour Terr. Flat 2"] * 3 + ["Elm Road"] * 9, False),
        (["Okafor . On Harbours . Arden Press ."] * 3, False),
        (["It rained. We left."] * 3 + ["They stayed."] * 9, True),
        (["play some jazz"] * 9, True),
        (["It rained . We left . " * 50] * 3, True),
    ],
)
def test_split_records_that_hold_stops_are_not_broken_into_sentences(rows, breaks):
    splitting = splitting_of([Sentence(row.split(), ["B-LOC"] * len(row.split())) for row in rows])
    assert ("sentences" in splitting.breaks) == breaks


def test_a_trained_small_encoder_keeps_its_units(tmp_path):
    train(SENTENCES, tmp_path / "first", word_pattern=r"\w+|\S", max_steps=1, **QUICK)
    further = train(SENTENCES, tmp_path / "second", encoder=tmp_path / "first", max_steps=1, **QUICK)
    assert further.tokenizer.splitting.pattern == r"\w+|\S"
    with pytest.raises(NeuroCRFError, match="knows only its own units"):
        train(SENTENCES, tmp_path / "third", encoder=tmp_path / "first", text_unit="pieces")
