# What paid on held-out pairs: swapped subtrees, and an ensemble.
extends: geo/tranx
model: {members: 3}
train: {epochs: 80, recombine: 0.5}
