"""The small encoders, by the name that `encoder=` and `--encoder` take. A new encoder adds its line here.

Classes are named rather than imported, so that the command line can list the encoders without loading torch.
"""

SMALL_ENCODERS = {
    "window": "hf_neurocrf.encoders.window:WindowModel",
    "bilstm": "hf_neurocrf.encoders.bilstm:BiLSTMModel",
    "features": "hf_neurocrf.encoders.indicators.features_model:FeaturesModel",
}
WORDS_PER_BATCH = 8192  # that a window or a features model tags at once, padding included
