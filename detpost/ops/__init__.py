"""One file for each operation: its options, its checks and its call to the backend."""
