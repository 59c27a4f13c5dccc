title: Beyond the papers
set: {text.normalize: false}  # the tokenization of the recorded runs
notes: >-
  The `best` presets beside the highest published scores that we know of: exact match, but for WikiSQL's execution and
  CoNaLa's BLEU. Both rows prune by answers on WikiSQL, as its record does. DJANGO is [not like for like](results.md#method).
margin: 0
costs: true
columns:
  JOBS: {corpus: jobs}
  GEO: {corpus: geo}
  ATIS: {corpus: atis}
  DJANGO: {corpus: django, seeds: 1}
  WikiSQL: {corpus: wikisql, seeds: 1, measure: execution, beam: {prune: true}}
  CoNaLa: {corpus: conala, measure: bleu}
rows:
  tranx: {system: tranx}
  best:
    system: best
    source: >-
      JOBS, Li et al. (2019); GEO and ATIS, Wang et al. (2014); CoNaLa, the README of AhmedSSoliman/MarianCG-NL-to-Code;
      those of DJANGO and WikiSQL were not checked at their sources
    published: {JOBS: 92.9, GEO: 90.4, ATIS: 91.3, DJANGO: 81.8, WikiSQL: 93.0, CoNaLa: 34.4}
claims:
  - {says: The best presets beat the papers' recipe, higher: best, lower: tranx, within: [JOBS, GEO, ATIS]}
