"""Hub kernels, which Transformers binds to a model's layers on CUDA. A kernel for the CPU stands in for them."""

import pytest
import transformers
from torch import nn
from transformers import AutoModelForTokenClassification, Trainer, TrainingArguments

from hf_neurocrf import NeuroCRFForTokenClassification
from tests.hub_kernels import bound_kernels, stand_in_kernels
from tests.tiny import LABELS

pytestmark = pytest.mark.skipif(
    not hasattr(transformers.PreTrainedModel, "reset_kernels"), reason="this Transformers cannot unbind kernels"
)


@pytest.fixture(autouse=True)
def _kernels():
    with stand_in_kernels():
        yield


@pytest.fixture(params=["stock", "new", "reloaded", "extended", "kernelized", "encoder-decoder"])
def model(request, backbone, tmp_path):
    if request.param == "stock":
        return AutoModelForTokenClassification.from_pretrained(backbone("llama"))
    name = backbone("bart" if request.param == "encoder-decoder" else "llama")
    model = NeuroCRFForTokenClassification.from_encoder_pretrained(
        name, LABELS, use_kernels=request.param != "kernelized"
    )
    if request.param == "reloaded":
        model.save_pretrained(tmp_path)
        return AutoModelForTokenClassification.from_pretrained(tmp_path)
    if request.param == "kernelized":
        transformers.kernelize(model, mode=pytest.importorskip("kernels").Mode.INFERENCE)
    return model.extended(["B-X"]) if request.param == "extended" else model


def test_the_trainer_unbinds_kernels_for_data_parallel_whose_replicas_would_share_their_layers(model, tmp_path):
    assert bound_kernels(model)
    trainer = Trainer(model, TrainingArguments(tmp_path, use_cpu=True, report_to=[]))
    trainer.args._n_gpu = 2
    wrapped = trainer._wrap_model(model)
    assert isinstance(wrapped, nn.DataParallel)
    for training in (True, False):
        assert not bound_kernels(wrapped.train(training))
    assert not model.use_kernels


def test_kernels_follow_the_mode_and_can_be_turned_off_and_on(model):
    assert model.use_kernels
    for training in (True, False):
        assert set(bound_kernels(model.train(training)).values()) == {"training" if training else "inference"}
    assert model.reset_kernels()
    assert not bound_kernels(model.train())
    model.use_kernels = True
    assert set(bound_kernels(model).values()) == {"training"}
