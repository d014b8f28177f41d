"""Fitted models as ONNX graphs of standard operators, in double precision."""
