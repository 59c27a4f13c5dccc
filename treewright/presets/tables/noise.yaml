title: Parser errors on GEO
set: {text.normalize: false}  # the tokenization of the recorded runs
notes: >-
  This share of each parse's arcs and labels is made wrong, in training and in testing, on top of the
  parser's own errors.
preset: geo/graph2tree
plot: noise
seeds: 2
rows:
  syntax.noise: [0, 0.1, 0.3, 0.6]
columns:
  constituency: {set: {graph.kind: constituency}}
  dependency: {set: {graph.kind: dependency}}
claims:
  - {says: Parser errors cost accuracy, higher: 0, lower: 0.6}
