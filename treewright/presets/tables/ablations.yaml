title: Ablations of Graph2Tree
set: {text.normalize: false}  # the tokenization of the recorded runs
notes: >-
  The paper defines neither attention row; our reading is no attention at all, and
  one attention over all nodes.
source: Li et al. (2019), Table 4
system: graph2tree
margin: 2
columns:
  JOBS: {corpus: jobs}
  GEO: {corpus: geo}
rows:
  full model: {published: {JOBS: 92.9, GEO: 88.2}}
  no constituency tree: {set: {graph.kind: words}, published: {JOBS: 90.0, GEO: 86.8}}
  no word order: {set: {graph.word_order: false}, published: {JOBS: 87.1, GEO: 85.4}}
  no attention: {set: {model.attention: none}, published: {JOBS: 83.6, GEO: 77.1}}
  uniform attention: {set: {model.attention: uniform}, published: {JOBS: 90.7, GEO: 87.1}}
  no bi-LSTM: {set: {model.bilstm: false}, published: {JOBS: 89.3, GEO: 86.4}}
claims:
  - {says: The constituency tree helps, higher: full model, lower: no constituency tree}
  - {says: The chain of words helps, higher: full model, lower: no word order}
  - {says: Attention helps, higher: full model, lower: no attention}
  - {says: An attention for each kind of node beats one for all, higher: full model, lower: uniform attention}
  - {says: The bi-LSTM helps, higher: full model, lower: no bi-LSTM}
