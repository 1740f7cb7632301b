"""Tool sources, each behind the one `Handler` interface."""
