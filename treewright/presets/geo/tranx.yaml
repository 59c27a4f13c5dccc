# Yin and Neubig (2018), at the sizes of the authors' scripts.
corpus: {name: geo}
language: {name: lambda, options: {outer_brackets: false}}
text: {stem: english, built_in_lexicon: geo}
model: {parent_feeding: false, copying: false, dropout: 0.5}
train: {epochs: 50, batch_size: 32, learning_rate: 0.005, label_smoothing: 0.1, max_actions: 200}
beam: {width: 5, max_actions: 110}
