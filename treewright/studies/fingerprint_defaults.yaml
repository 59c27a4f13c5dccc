# The value at which each key stays out of a recipe's digest. These are not the defaults, which may change.
# Never change a line: every results file would go stale. Add a new key with the value that keeps the old behaviour.
corpus:
  name: null
  train: null
  dev: null
  test: null
  text_column: null
  target_column: null
  holdout: 0.0
  holdout_seed: 0
language:
  grammar: null
text:
  split: spaces
  normalize: false
  locale: en
  lowercase: false
  capitalize: false
  prefixes: []
  suffixes: []
  max_words: 512
  stem: null
  lexicon: null
  built_in_lexicon: null
  max_readings: 4
syntax:
  language: en
  conllu: []
  brackets: []
  stanza: true
  noise: 0.0
  noise_seed: 0
graph:
  kind: constituency
  cut: 1
  unary: true
  word_order: true
model:
  encoder: lstm
  decoder: asdl
  pretrained: null
  column_matches: false
  members: 1
  reconstructor: false
  word_size: 128
  encoder_size: 256
  action_size: 128
  field_size: 32
  decoder_size: 256
  hops: 3
  aggregator: mean
  bilstm: true
  residual: true
  attention: separate
  parent_feeding: true
  input_feeding: true
  copying: true
  dropout: 0.3
  encoder_dropout: 0.0
  word_dropout: 0.25
  copy_dropout: 0.0
  min_word_count: 2
  min_token_count: 1
  word_vectors: null
train:
  epochs: 40
  batch_size: 32
  learning_rate: 0.003
  pretrained_rate: 0.0001
  pretrained_epochs: null
  warmup: 0.05
  weight_decay: 0.0
  label_smoothing: 0.0
  recombine: 0.0
  clip_norm: 5.0
  max_actions: 200
  evaluate_every: 5
  workers: 1
beam:
  width: 5
  max_actions: 200
  length_penalty: 0.0
  coverage: 0.0
  reconstruction: 0.3
  prune: false
  min_confidence: 0.0
