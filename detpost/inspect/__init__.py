"""Guessing which head made some arrays, and a config for it."""
