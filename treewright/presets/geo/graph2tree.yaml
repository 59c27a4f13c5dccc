corpus: {name: geo}
language: {name: lambda, options: {outer_brackets: false}}
graph: {kind: constituency, cut: 1}
model: {encoder: graph, decoder: tree, word_size: 300, encoder_size: 300, decoder_size: 300, action_size: 300, copying: false, dropout: 0.3, encoder_dropout: 0.1}
train: {epochs: 50, batch_size: 32, learning_rate: 0.003, label_smoothing: 0.1}
beam: {width: 1, max_actions: 110}
