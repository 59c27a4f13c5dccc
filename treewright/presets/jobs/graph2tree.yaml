# Li et al. (2019), at the paper's sizes, with its best graph and its greedy search.
extends: jobs/tranx
graph: {kind: constituency, cut: 1}
model:
  encoder: graph
  decoder: tree
  word_size: 300
  encoder_size: 300
  action_size: 300
  decoder_size: 300
  hops: 3
  parent_feeding: true
  input_feeding: false
  copying: true  # the paper has none; here it helps on held-out pairs
  dropout: 0.5
  encoder_dropout: 0.3
train: {epochs: 40, batch_size: 16, learning_rate: 0.003}
beam: {width: 1}
