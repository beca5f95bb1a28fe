"""An invented corpus that a small model learns in a second."""

import json
import random

from hf_neurocrf import sentence_from_text

NAMES = {
    "PER": [f"{first} {last}" for first in ("Ada", "Bo", "Cy", "Di") for last in ("Okafor", "Lund", "Ruiz")],
    "LOC": ["Saltmarsh", "Port Arden", "Norbury", "Gull Island", "Eastwick", "Tarn", "Old Quay", "Fenby"],
    "ORG": ["Kestrel Bank", "Acme", "Orbit Foods", "Vantor", "Pike Motors", "Helix", "Dunlin Press"],
}
_PATTERNS = [
    "PER flew to LOC on day {}",
    "in week {} ORG hired PER",
    "shares of ORG fell {} points in LOC",
    "PER said {} jobs at ORG would move to LOC",
]


def texts(count, seed=0, types=NAMES, share=1):
    """Different texts, in which this share of the names of these types is marked."""
    generator, found = random.Random(seed), []
    for number in range(count):
        text, spans = "", []
        for word in generator.choice(_PATTERNS).format(1000 * seed + number).split():
            name = generator.choice(NAMES.get(word, [word]))
            if generator.random() < share and word in types:
                spans.append((len(text), len(text) + len(name), word))
            text += f"{name} "
        found.append(sentence_from_text(text.strip(), spans))
    return found


def nested_texts(count, seed=0, keep=lambda span, is_inner: True):
    """Texts in which a bank's name holds a place's, and a chief's title holds a bank's. `keep` chooses the spans."""
    generator, found = random.Random(seed), []
    for number in range(count):
        person, place, town = (generator.choice(NAMES[kind]) for kind in ("PER", "LOC", "LOC"))
        bank = f"Bank of {town}"
        chief = f"the chief of {bank}"
        text, marked = generator.choice(
            [
                (f"{person} flew to {place} on day", [(person, "PER", False), (place, "LOC", False)]),
                (f"shares of {bank} fell in week", [(bank, "ORG", False), (town, "LOC", True)]),
                (f"we met {chief} on day", [(chief, "PER", False), (bank, "ORG", True), (town, "LOC", True)]),
            ]
        )
        spans = [((text.index(name), text.index(name) + len(name), kind), is_inner) for name, kind, is_inner in marked]
        kept = [span for span, is_inner in spans if keep(span, is_inner)]
        found.append(sentence_from_text(f"{text} {1000 * seed + number}", kept))
    return found


def export(path, sentences):
    """Write texts as doccano does, and return the path."""
    records = ({"text": each.source.text, "label": each.source.spans} for each in sentences)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path
