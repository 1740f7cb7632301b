"""Why a model cannot be used."""

from toolsift.errors import ToolsiftError


class ModelError(ToolsiftError):
    """A model cannot be fetched, converted or loaded."""
