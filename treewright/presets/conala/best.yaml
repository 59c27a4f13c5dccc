# What paid on held-out pairs: a pretrained encoder, an ensemble, and ranking by coverage.
extends: conala/tranx
model:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  members: [{}, {pretrained: null}]
train: {epochs: 24, pretrained_epochs: 4, evaluate_every: 24}
beam: {length_penalty: 1.4, coverage: 1.0}
