"""The names of our own two operators in an engine's graphs."""

DOMAIN = "ofr"
SCAN = "SelectiveScan"
WARP = "FlowWarp"
ONNX_MODE = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
"""The warp's `mode` for each of torch's."""
