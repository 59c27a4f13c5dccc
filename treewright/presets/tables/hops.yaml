title: Hops and cuts on GEO
set: {text.normalize: false}  # the tokenization of the recorded runs
preset: geo/graph2tree
plot: hops
seeds: 2
rows:
  model.hops: [1, 2, 3, 4, 5, 6]
columns:
  all layers: {set: {graph.cut: 0}}
  one layer cut: {set: {graph.cut: 1}}
  two layers cut: {set: {graph.cut: 2}}
claims:
  - {says: A deep tree needs more hops, higher: 6, lower: 1, within: all layers}
