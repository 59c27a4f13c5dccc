"""Beam search, reranking, calibration and result types."""
