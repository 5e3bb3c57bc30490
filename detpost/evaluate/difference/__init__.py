"""Two results, matched box by box."""
