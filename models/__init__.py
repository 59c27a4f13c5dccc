"""Tensors: batching, encoders, the decoder, search, the training loop, scoring and the saved parser."""
