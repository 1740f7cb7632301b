"""The LLM servers, with a module for each dialect."""
