"""Telling whether two runs are the same, so that one may resume from, or stand for, the other."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from hf_neurocrf.data.sentence import Sentence

# Arguments that start so change only how a run reports, or where its model goes.
_FREE_TO_CHANGE = ("hub_", "push_to_hub", "resume_from_checkpoint", "disable_tqdm", "report_to", "log")


def fingerprint(parts: Iterable[Iterable[Sentence]], settings: Any) -> str:
    """Return a short digest of some parts of a corpus, and of any settings that JSON can hold."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
    for sentences in parts:
        document = None
        for s in sentences:
            goes_on, document = s.document is not None and s.document == document, s.document  # names may hold paths
            digest.update(repr([list(s.words), list(s.tags), dict(s.columns), goes_on]).encode())
            if s.source:
                digest.update(repr([s.source.text, list(map(tuple, s.source.spans))]).encode())
            if s.marked is not None:
                beside_spans = s.source and (s.source.ruled_out, s.source.undecided)
                digest.update(repr([sorted(s.marked.items()), beside_spans]).encode())
        digest.update(b"\n")
    return digest.hexdigest()[:16]


def result_arguments(training_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the training arguments that can affect the result, and so must not change when a run resumes."""
    return {name: value for name, value in training_arguments.items() if not name.startswith(_FREE_TO_CHANGE)}
