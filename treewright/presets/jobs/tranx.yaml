# Yin and Neubig (2018), at the sizes of the authors' scripts.
corpus: {name: jobs}
language: {name: prolog, options: {order_conjuncts: true, first_heads: [job]}}
text: {stem: english, built_in_lexicon: jobs}
model: {parent_feeding: false, copying: true, dropout: 0.5, encoder_dropout: 0.2}
train: {epochs: 40, batch_size: 32, learning_rate: 0.005, label_smoothing: 0.1, max_actions: 200}
beam: {width: 5, max_actions: 110}
