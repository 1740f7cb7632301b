"""The configuration file: reading, checking and following it."""
