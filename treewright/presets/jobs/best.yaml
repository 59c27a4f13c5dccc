# What paid on held-out pairs: swapped subtrees, an ensemble, and ranking by coverage.
extends: jobs/tranx
model: {members: 3}
train: {epochs: 70, recombine: 0.5}
beam: {width: 15, coverage: 1.0}
