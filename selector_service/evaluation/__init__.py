"""Scoring a selector on labelled requests."""
