corpus: {name: wikisql}
language: {name: sql}
text: {split: words, lowercase: true}
model: {word_size: 100, action_size: 100, parent_feeding: false, dropout: 0.3}
train: {epochs: 7, batch_size: 96, learning_rate: 0.004, evaluate_every: 3, max_actions: 200}
beam: {width: 5, max_actions: 60}
