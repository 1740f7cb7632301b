"""Ranking a whole catalogue with cheap signals."""
