"""Asking a laya checkpoint which option serves a request."""
