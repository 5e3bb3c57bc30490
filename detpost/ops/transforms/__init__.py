"""Stages that change or drop each detection on its own."""
