"""Transformer encoders on ONNX Runtime, built straight from their published weights."""
