corpus: {name: conala, holdout: 0.08}
language: {name: python, options: {main_measure: bleu}}
text: {split: code}
model: {field_size: 64, dropout: 0.3, min_word_count: 3, min_token_count: 3}
train: {epochs: 30, batch_size: 32, learning_rate: 0.003, max_actions: 100, evaluate_every: 10}
beam: {width: 15, max_actions: 100, length_penalty: 1.0}
