"""Many settings of one pipeline, scored on the same inputs."""
