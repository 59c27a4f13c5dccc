# How far messages travel, against how much of the constituency tree is kept.
extends: geo/graph2tree
sweep:
  space:
    model.hops: [2, 3, 4, 5, 6]
    graph.cut: [0, 1, 2]
  seeds: 2
  grace: 0.25
  reduction: 4
