title: The published systems
set: {text.normalize: false}  # the tokenization of the recorded runs
notes: >-
  Exact match, but for WikiSQL's execution columns. The pruned columns score the same models again with
  `beam.prune=true`. "TRANX, later" is each `tranx` preset as it stands, so it repeats one of the two rows above it,
  beside the figures of the authors' later code. Graph2Tree's and Graph2Seq's published figures are the best of six graphs on the test set.
columns:
  JOBS: {corpus: jobs, seeds: 5, margin: 2}
  GEO: {corpus: geo, seeds: 5, margin: 2}
  ATIS: {corpus: atis, seeds: 3}
  DJANGO: {corpus: django, seeds: 2}
  WikiSQL match: {corpus: wikisql, seeds: 2}
  WikiSQL execution: {corpus: wikisql, seeds: 2, measure: execution}
  WikiSQL pruned match: {corpus: wikisql, seeds: 2, beam: {prune: true}}
  WikiSQL pruned execution: {corpus: wikisql, seeds: 2, beam: {prune: true}, measure: execution}
rows:
  TRANX, no parent feeding:
    system: tranx
    set: {model.parent_feeding: false}
    source: Yin and Neubig (2018), Tables 1 to 3
    published: {GEO: 88.2, ATIS: 86.2, DJANGO: 72.7, WikiSQL match: 62.9, WikiSQL execution: 71.7,
                WikiSQL pruned match: 68.6, WikiSQL pruned execution: 78.6}
  TRANX, parent feeding:
    system: tranx
    set: {model.parent_feeding: true}
    source: Yin and Neubig (2018), Tables 1 to 3
    published: {GEO: 87.7, ATIS: 86.2, DJANGO: 73.7, WikiSQL match: 62.6, WikiSQL execution: 71.6,
                WikiSQL pruned match: 68.4, WikiSQL pruned execution: 78.6}
  TRANX, later:
    system: tranx
    only: [JOBS, GEO, ATIS, DJANGO, WikiSQL pruned execution]
    source: the README of pcyin/tranX
    published: {JOBS: 90.0, GEO: 88.6, ATIS: 87.7, DJANGO: 77.2, WikiSQL pruned execution: 79.1}
  Graph2Tree:
    system: graph2tree
    only: &logic [JOBS, GEO, ATIS]
    source: &li Li et al. (2019), Table 3
    published: {JOBS: 92.9, GEO: 88.2, ATIS: 84.6}
  Graph2Seq: {system: graph2seq, only: *logic, source: *li, published: {JOBS: 88.6, GEO: 85.7, ATIS: 83.8}}
  Seq2Tree: {system: seq2tree, only: *logic, source: *li, published: {JOBS: 90.0, GEO: 87.1, ATIS: 84.6}}
  Seq2Seq: {system: seq2seq, only: *logic, source: *li, published: {JOBS: 87.1, GEO: 85.0, ATIS: 84.2}}
claims:
  - {says: Graph2Tree beats the parsers that read no syntax, higher: Graph2Tree, lower: [Seq2Tree, Seq2Seq], within: [JOBS, GEO]}
  - {says: A tree decoder beats a sequence decoder on the same graph, higher: Graph2Tree, lower: Graph2Seq}
  - {says: TRANX beats Seq2Tree, higher: "TRANX, no parent feeding", lower: Seq2Tree, within: [GEO, ATIS]}
  - {says: Parent feeding helps with Python, higher: "TRANX, parent feeding", lower: "TRANX, no parent feeding", within: DJANGO}
  - {says: Pruning by answers helps, higher: WikiSQL pruned execution, lower: WikiSQL execution, within: "TRANX, no parent feeding"}
