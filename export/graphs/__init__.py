"""Turning a network's stages into ONNX graphs."""
