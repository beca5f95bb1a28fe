"""A Presidio recogniser over a bundle, whose scores are the model's probabilities.

python examples/presidio_recognizer.py runs/bundle "Mira Oduya flew to Lisbon."

To use it beside Presidio's own recognisers, call `analyzer.registry.add_recognizer(NeuroCRFRecognizer(folder))`.
"""

import sys
from collections.abc import Mapping

from presidio_analyzer import EntityRecognizer, RecognizerResult

from hf_neurocrf.runtime import load

PRESIDIO_NAMES = {"PER": "PERSON", "LOC": "LOCATION", "ORG": "ORGANIZATION"}


class NeuroCRFRecognizer(EntityRecognizer):
    """Finds a bundle's entities. `names` gives Presidio's name for a type, and any other type keeps its own."""

    def __init__(self, bundle: str, names: Mapping[str, str] = PRESIDIO_NAMES, language: str = "en") -> None:
        self.tagger, self.names = load(bundle), names
        super().__init__([names.get(kind, kind) for kind in self.tagger.types], supported_language=language)

    def load(self) -> None:
        """Do nothing, since the bundle is open already."""

    def analyze(self, text: str, entities: list[str], nlp_artifacts: object = None) -> list[RecognizerResult]:
        return [
            RecognizerResult(name, found["start"], found["end"], found["score"])
            for found in self.tagger(text)
            if (name := self.names.get(found["entity_group"], found["entity_group"])) in entities
        ]


if __name__ == "__main__":
    recognizer = NeuroCRFRecognizer(sys.argv[1])
    print(*recognizer.analyze(sys.argv[2], recognizer.supported_entities), sep="\n")
