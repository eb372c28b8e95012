"""The plain search: it costs every distinct candidate, and so needs to know nothing of the model."""
