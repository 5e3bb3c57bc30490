"""Many inputs through one pipeline: read-ahead, GPU batches, resume, shards and clusters."""
