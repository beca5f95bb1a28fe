"""Run in two processes by test_distributed: FSDP2, under the stock Trainer and under `train`."""

import json
import sys
from pathlib import Path

from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments
from transformers.integrations.fsdp import is_fsdp_managed_module

from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer, Sentence, encode_sentences, train
from hf_neurocrf.training.fitting.progress import Progress
from tests.tiny import LABELS, SENTENCES

FSDP = {"fsdp": True, "fsdp_config": {"version": 2, "state_dict_type": "FULL_STATE_DICT"}, "use_cpu": True}
LONG = Sentence(["Bartholomew"] * 60, ["B-PER"] * 60)  # which needs many windows, in one process alone


class Killed(BaseException):
    pass


def shard_on_cpus():
    """Accelerate turns FSDP on only for accelerators, though torch can shard over CPUs."""
    stock = AcceleratorState.__init__

    def __init__(self, *args, fsdp_plugin=None, **kwargs):
        stock(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin:
            self.fsdp_plugin = fsdp_plugin
            self.distributed_type = PartialState().distributed_type = DistributedType.FSDP

    AcceleratorState.__init__ = __init__


def main(backbone, output):
    model = NeuroCRFForTokenClassification.from_encoder_pretrained(backbone, LABELS, head="full-rank")
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(backbone)
    units = FSDP["fsdp_config"] | {"transformer_layer_cls_to_wrap": ["BertLayer"]}  # as a stock BERT needs too
    arguments = TrainingArguments(
        output / "stock", per_device_train_batch_size=1, max_steps=3, **FSDP | {"fsdp_config": units}
    )
    rows = encode_sentences([*SENTENCES, LONG], tokenizer, model.config)
    trainer = Trainer(model, arguments, DataCollatorForTokenClassification(tokenizer), rows, processing_class=tokenizer)
    trainer.train()
    assert is_fsdp_managed_module(model)
    trainer.save_model()

    partial = Sentence(["Ada", "left"], ["B-PER", ""])  # so that validation tags with a whole copy
    options = {
        "validation": [*SENTENCES, partial],
        "encoder": backbone,
        "learning_rate": 0.02,
        "head_learning_rate": 0.02,
    }
    options |= {"num_train_epochs": 12, "patience": 12, "per_device_train_batch_size": 4, **FSDP}
    steps, stock = [], Progress.on_step_end

    def on_step_end(self, args, state, control, **kwargs):
        steps.append(state.global_step)
        if len(steps) == 7:
            raise Killed
        stock(self, args, state, control, **kwargs)

    Progress.on_step_end = on_step_end
    try:
        train(SENTENCES * 8, output / "recipe", **options)
    except Killed:
        result = train(SENTENCES * 8, output / "recipe", **options)
    if arguments.should_save:
        (output / "found.json").write_text(json.dumps({"steps": steps, "f1": result.scores.f1}))


if __name__ == "__main__":
    shard_on_cpus()
    main(sys.argv[1], Path(sys.argv[2]))
