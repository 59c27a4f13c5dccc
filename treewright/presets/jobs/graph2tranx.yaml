# The graph encoder under the ASDL decoder, which neither paper has.
extends: jobs/tranx
model: {encoder: graph}
