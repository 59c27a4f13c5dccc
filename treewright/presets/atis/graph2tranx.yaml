# The graph encoder under the ASDL decoder, which neither paper has.
extends: atis/tranx
model: {encoder: graph}
