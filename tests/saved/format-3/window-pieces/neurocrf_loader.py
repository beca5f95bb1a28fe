try:
    from hf_neurocrf import NeuroCRFConfig, NeuroCRFForTokenClassification
    from hf_neurocrf import NeuroCRFTokenizer, WindowTokenizer, WordTokenizer
except ModuleNotFoundError as error:
    if error.name != "hf_neurocrf":
        raise
    raise ImportError(
        "This model needs the hf-neurocrf package. To get it, clone its repository and run `pip install .` there."
    ) from error
