"""The tool loop, and a module for each concern beside it."""
