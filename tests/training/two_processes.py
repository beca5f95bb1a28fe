"""Run alone and under a launcher by test_distributed: the same global batches, however they are shared out."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments, set_seed

from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer, encode_sentences, span_metrics, train
from hf_neurocrf.training.teacher.teacher_model import Teacher
from tests.tiny import HEADS, LABELS, NO_DROPOUT, SENTENCES

STUDENT = {"validation_size": 0, "num_train_epochs": 15, "learning_rate": 0.02, "save_strategy": "no"}


def run(backbone, output, processes):
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(backbone)
    for head in HEADS:
        set_seed(0)
        model = NeuroCRFForTokenClassification.from_encoder_pretrained(
            backbone, LABELS, head=head, transition_scale=1.0, **NO_DROPOUT
        )
        arguments = TrainingArguments(
            output / head,
            per_device_train_batch_size=4 // processes**2,
            gradient_accumulation_steps=processes,
            gradient_checkpointing=processes > 1,
            per_device_eval_batch_size=2,
            optim="sgd",  # Adam, or clipping, would hide a wrong scale
            max_grad_norm=0,
            learning_rate=0.3,
            num_train_epochs=4,
            use_cpu=True,
            save_strategy="no",
        )
        assert arguments.world_size == processes
        features = encode_sentences(SENTENCES, tokenizer, model.config)
        collator = DataCollatorForTokenClassification(tokenizer)
        trainer = Trainer(model, arguments, collator, features[:4], compute_metrics=span_metrics(model.config))
        trainer.train()
        assert model.is_gradient_checkpointing == (processes > 1)
        trainer.save_model()
        metrics = trainer.evaluate(features)
        if arguments.should_save:
            (output / head / "metrics.json").write_text(json.dumps(metrics))
    train(SENTENCES * 8, output / "recipe", validation=SENTENCES, use_cpu=True, num_train_epochs=15)
    arguments.distributed_state.wait_for_everyone()
    teach(output)


def teach(output):
    """Each process notes the texts that its teacher tagged."""
    tagged, tag = [], Teacher._tag
    with patch.object(Teacher, "_tag", lambda self, texts: tagged.extend(texts) or tag(self, texts)):
        texts = [" ".join(sentence.words) for sentence in SENTENCES]
        student = train(None, output / "student", teacher=output / "recipe", unlabelled=texts, **STUDENT)
    found = {"tagged": tagged, "trained on": student.card.data["training"], "f1": student.scores.f1}
    (output / f"taught-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    run(sys.argv[1], Path(sys.argv[2]), processes=2)
