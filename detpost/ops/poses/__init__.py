"""Stages that find 6D poses."""
