"""The configuration, heads, encoders, model class and tokenizers. Importing this registers them with Transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoTokenizer

from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.models.window.configuration import WindowConfig
from hf_neurocrf.models.window.modeling import WindowModel
from hf_neurocrf.models.window.tokenization import WindowTokenizer

AutoConfig.register(WindowConfig.model_type, WindowConfig)
AutoModel.register(WindowConfig, WindowModel)
AutoTokenizer.register(WindowConfig, WindowTokenizer)

AutoConfig.register(NeuroCRFConfig.model_type, NeuroCRFConfig)
AutoModel.register(NeuroCRFConfig, NeuroCRFForTokenClassification)
AutoModelForTokenClassification.register(NeuroCRFConfig, NeuroCRFForTokenClassification)
AutoTokenizer.register(NeuroCRFConfig, NeuroCRFTokenizer)
