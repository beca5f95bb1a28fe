"""Writing a model as a bundle, or as one ONNX graph."""
