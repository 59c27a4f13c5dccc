# What paid on dev: a pretrained encoder, column matches, and pruning by answers over a wide beam.
extends: wikisql/tranx
model: {pretrained: sentence-transformers/all-MiniLM-L6-v2, column_matches: true}
train: {epochs: 2, batch_size: 16, learning_rate: 0.002}
beam: {width: 50, prune: true}
