# A small Graph2Tree on the bundled corpus, whose parses are stored beside it.
extends: demo/tranx
model: {encoder: graph, decoder: tree, hops: 2, parent_feeding: true}
train: {epochs: 30, evaluate_every: 5}
