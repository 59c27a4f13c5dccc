# Dong and Lapata (2016): Graph2Tree's decoder over a bi-LSTM.
extends: geo/graph2tree
model: {encoder: lstm}
