# The graph encoder under the ASDL decoder, which neither paper has.
extends: geo/tranx
model: {encoder: graph}
