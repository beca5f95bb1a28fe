"""The small encoders, which take one token a word: a window network, a BiLSTM, and indicator features."""
