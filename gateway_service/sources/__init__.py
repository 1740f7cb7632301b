"""From the sources in the configuration to tools that can be called."""
