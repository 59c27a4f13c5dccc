"""One example at a time: corpora, text, grammars, languages, transitions, syntax, graphs, shards."""
