extends: demo/graph2tree
sweep:
  space:
    model.hops: [1, 3]
    graph.cut: [0, 2]
  reduction: 2
