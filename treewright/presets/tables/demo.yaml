title: Two systems on the bundled corpus
corpus: demo
seeds: 2
rows:
  TRANX: {system: tranx}
  Graph2Tree: {system: graph2tree}
columns:
  beam: {beam: {width: 5}}
  greedy: {beam: {width: 1}}
claims:
  - {says: A grammar helps, higher: TRANX, lower: Graph2Tree, within: beam}
