"""What every GPU back end shares, and ONNX Runtime's CUDA provider."""
