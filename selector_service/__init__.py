"""The selector: ranks a catalogue of tools for a request."""
