"""The action decoder and its teacher-forced unroll."""
