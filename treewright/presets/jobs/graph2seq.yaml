# Xu et al. (2018): Graph2Tree's encoder, and one token after another.
extends: jobs/graph2tree
model: {decoder: sequence}
