corpus: {train: pairs.tsv, holdout: 0.1}
language: {name: arithmetic.py:Arithmetic}
text: {split: words, lowercase: true}
model: {word_size: 64, encoder_size: 128, action_size: 64, decoder_size: 128, word_dropout: 2.0}
train: {epochs: 40, batch_size: 8}
