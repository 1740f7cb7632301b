"""Fitting the ranker and tuning laya checkpoints."""
