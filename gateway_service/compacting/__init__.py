"""Making the form of a tool that the model sees."""
