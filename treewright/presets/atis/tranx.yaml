# Yin and Neubig (2018), at the sizes of the authors' scripts.
corpus: {name: atis}
language: {name: lambda, options: {order_conjuncts: true, first_heads: [flight, from, to]}}
text: {stem: english, built_in_lexicon: atis}
model: {parent_feeding: true, copying: false, dropout: 0.3}
train: {epochs: 20, batch_size: 32, learning_rate: 0.005, label_smoothing: 0.1, max_actions: 200}
beam: {width: 5, max_actions: 200}
