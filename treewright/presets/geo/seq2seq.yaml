# Dong and Lapata (2016): a bi-LSTM, and one token after another.
extends: geo/graph2tree
model: {encoder: lstm, decoder: sequence}
