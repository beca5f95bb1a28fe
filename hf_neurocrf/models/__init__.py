"""The configuration, heads, encoders, model class and tokenizers. Importing this registers them with Transformers."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoTokenizer

from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.models.words.bilstm import BiLSTMModel
from hf_neurocrf.models.words.configuration import BiLSTMConfig, FeaturesConfig, WindowConfig
from hf_neurocrf.models.words.indicators import FeaturesModel
from hf_neurocrf.models.words.tokenization import WindowTokenizer, WordTokenizer
from hf_neurocrf.models.words.window import WindowModel

_SMALL: dict[Any, Any] = {WindowConfig: WindowModel, BiLSTMConfig: BiLSTMModel, FeaturesConfig: FeaturesModel}
for _config, _model in _SMALL.items():
    AutoConfig.register(_config.model_type, _config)
    AutoModel.register(_config, _model)
    AutoTokenizer.register(_config, WindowTokenizer if _config is WindowConfig else WordTokenizer)

AutoConfig.register(NeuroCRFConfig.model_type, NeuroCRFConfig)
AutoModel.register(NeuroCRFConfig, NeuroCRFForTokenClassification)
AutoModelForTokenClassification.register(NeuroCRFConfig, NeuroCRFForTokenClassification)
AutoTokenizer.register(NeuroCRFConfig, NeuroCRFTokenizer)
