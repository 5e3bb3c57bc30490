"""NumPy and torch adapters, device choice and workspace. The only importer of the extension."""
