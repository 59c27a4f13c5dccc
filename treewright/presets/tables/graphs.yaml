title: Graph constructions
set: {text.normalize: false}  # the tokenization of the recorded runs
notes: >-
  Every graph has the chain of words; the decoder is Graph2Tree's (tree) or Graph2Seq's (sequence). The paper
  corrected errors of negation by hand. Our reading of that row is `negation_forgiven` on the dependency
  runs, which is a diagnostic and not an accuracy.
source: Li et al. (2019), Tables 1 and 2
margin: 2
columns:
  JOBS tree: {preset: jobs/graph2tree}
  JOBS sequence: {preset: jobs/graph2seq}
  GEO tree: {preset: geo/graph2tree}
  GEO sequence: {preset: geo/graph2seq}
rows:
  words:
    set: {graph.kind: words}
    published: {JOBS tree: 91.4, JOBS sequence: 87.1, GEO tree: 87.1, GEO sequence: 84.6}
  dependency:
    set: {graph.kind: dependency}
    published: {JOBS tree: 91.5, JOBS sequence: 85.0, GEO tree: 87.1, GEO sequence: 84.3}
  dependency, corrected:
    set: {graph.kind: dependency}
    measure: negation_forgiven
    published: {JOBS tree: 92.1, JOBS sequence: 88.6, GEO tree: 87.5, GEO sequence: 85.7}
  two layers cut:
    set: {graph.kind: constituency, graph.cut: 2}
    published: {JOBS tree: 91.4, JOBS sequence: 86.4, GEO tree: 87.5, GEO sequence: 84.3}
  one layer cut:
    set: {graph.kind: constituency, graph.cut: 1}
    published: {JOBS tree: 92.9, JOBS sequence: 88.6, GEO tree: 88.2, GEO sequence: 85.7}
  all layers:
    set: {graph.kind: constituency, graph.cut: 0}
    published: {JOBS tree: 92.1, JOBS sequence: 85.0, GEO tree: 87.1, GEO sequence: 83.9}
claims:
  - {says: A well cut constituency tree beats words alone, higher: one layer cut, lower: words, within: &tree [JOBS tree, GEO tree]}
  - {says: Too much or too little of the tree hurts, higher: one layer cut, lower: [all layers, two layers cut], within: *tree}
  - {says: An uncorrected dependency parse is worse than none, higher: words, lower: dependency, within: *tree}
  - {says: &any The tree decoder wins on other graphs too, higher: JOBS tree, lower: JOBS sequence, within: [words, dependency]}
  - {says: *any, higher: GEO tree, lower: GEO sequence, within: [words, dependency]}
