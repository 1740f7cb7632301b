"""The wire contract, the Python clients, and what both services share."""
