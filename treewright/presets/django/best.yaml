# What paid on dev: an ensemble of a pretrained and a plain encoder, and reranking.
extends: django/tranx
model:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  members: [{}, {pretrained: null}]
  reconstructor: true
train: {epochs: 12, pretrained_epochs: 3, evaluate_every: 12}
