"""What Transformers says during a run, in a command, a worker or a user's program."""

import logging
from functools import partialmethod

from hf_neurocrf import train
from tests.tiny import SENTENCES


def test_checkpoints_in_quick_succession_draw_no_note(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(logging.Logger, "warning_once", partialmethod(logging.Logger.log, logging.WARNING))
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    train(SENTENCES, tmp_path, validation_size=0, max_steps=3, save_strategy="steps", save_steps=1)
    assert "mtime" not in caplog.text
