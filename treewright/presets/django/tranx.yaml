corpus: {name: django}
language: {name: python}
text: {split: code}
model: {field_size: 64, dropout: 0.3, min_word_count: 10, min_token_count: 10}
train: {epochs: 10, batch_size: 64, learning_rate: 0.003, max_actions: 100}
beam: {width: 15, max_actions: 100}
