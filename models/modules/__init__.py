"""Layers that encoders and the decoder share."""
