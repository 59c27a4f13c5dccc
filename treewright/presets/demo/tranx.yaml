# A small TRANX on the bundled corpus. It trains in seconds.
corpus: {name: demo}
language: {name: lambda}
text: {split: words, lowercase: true}
model: {word_size: 64, encoder_size: 128, action_size: 64, decoder_size: 128, parent_feeding: false, copy_dropout: 0.3}
train: {epochs: 40, batch_size: 24, learning_rate: 0.01, evaluate_every: 10, max_actions: 200}
beam: {max_actions: 100}
