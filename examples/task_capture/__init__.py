"""Reads Slack messages and registers the tasks in them."""
