# What paid on dev: swapped subtrees, an ensemble of a pretrained and a plain encoder, and reranking.
extends: atis/tranx
model:
  pretrained: sentence-transformers/all-MiniLM-L12-v2
  members: [{}, {pretrained: null}]
  reconstructor: true
train: {epochs: 25, recombine: 0.35, pretrained_epochs: 2, evaluate_every: 25}
beam: {length_penalty: 0.5, reconstruction: 0.15}
