"""Where sentences start. Saved models rely on these results."""

import subprocess
import sys
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_neurocrf.text.sentences import sentence_starts


@pytest.mark.parametrize(
    "marked",
    [
        "It rained. |Did it? |Yes! |It fell in 1999. |Nobody told NASA. |it can't. |So it ended. |300 left.",
        "Wait... |What now?! |It is . . . |Fine, or well... maybe.",
        "It was split . |So was this ! |“ Yes . ” |No",
        "It rained.\u00a0|We left.\n|They stayed.  |Good.",
        # Abbreviations, initials and ordinals
        "Prof. Roe met Capt. Hook and MR. SMEE at Acme Corp. Europe. |Then Gen. Lee came.",
        "J. R. Okafor of the U.S. Army came at 5 p.m. Monday with A.J.P. Roe, Ph.D. Lisbon.",
        "Ask prof. Rossi, e.g. in Bldg. Nine in st. louis. |See fig. 3, the map etc. and go.",
        "Er kam am 3. Oktober, z. B. Montag. |Er ging.",
        "Он жил в г. Москве на ул. Мира. |Это всё.",  # noqa: RUF001
        "Chang (U.S.) Motorola won. |Ask Roe (A.J.) Okafor.",
        "It costs 3.50 at example.com.Then see a?b=123. |Next",
        # Quotation marks and brackets
        'He said "We won. They lost." |Then he left. |"Why?" she asked. |"Go!" |Nobody went.',
        "We saw “Stop! Look. Listen” twice. |(It was long. Very long.) |Then we ate [rice. Fish]. |Good.",
        "Il dit « Oui. Non. » |Il part. |Er sagt „Ja. Nein.“ |Er geht. |»Gut.« |Ende",
        'A 5" nail fell. |A 6" nail held. |One ( was left open. |It stayed so." |The end',
        "We saw Mamma Mia! in Lisbon, read Yahoo! News and sang Help! , twice.",
        # Other scripts
        "他说“好。走吧。”|然后走了！|真的？|「はい。」|３．５です．|次",  # noqa: RUF001
        "यह घर है। |डॉ. राम आए।|फिर गया॥ |ठीक",
        "هل أنت هنا؟ |د. أحمد جاء. |ذهب۔ |ثم، جاء",  # noqa: RUF001
        "서울에 갔다. |Բարեւ։ |ሰላም። |ក។ |မ။ |က",  # noqa: RUF001
    ],
)
def test_sentences_start_at_the_bars(marked):
    sentences = marked.split("|")
    assert list(sentence_starts("".join(sentences))) == list(accumulate(map(len, sentences[:-1])))


def test_a_quotation_mark_that_is_far_from_the_next_hides_no_sentences():
    assert len(list(sentence_starts('"' + "It rained again. " * 100 + '"'))) == 99


@given(st.text('aA1 .!"()。“”\n'))
def test_starts_are_in_order_and_inside_the_text_and_never_at_a_space(text):
    starts = list(sentence_starts(text))
    assert starts == sorted(set(starts))
    assert all(start > 0 and not text[start].isspace() for start in starts)


@pytest.mark.parametrize("run", [".", ". ", "(", '" ', "“a", "A. ", " ", "1"])
def test_a_long_run_of_marks_is_not_read_again_at_each(run):
    """With quadratic work these inputs would take hours."""
    text = f"It rained. {run * 200_000} it rained. So"
    assert list(sentence_starts(text))[-1] == len(text) - 2


def test_the_breaks_need_no_sentence_library():
    code = (
        "import sys; sys.modules['sentencex'] = None; from hf_neurocrf import Splitting;"
        "assert len(Splitting().split('It rained. We left.').passages) == 2"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
