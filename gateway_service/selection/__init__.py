"""Asking the selectors, and doing without them."""
