"""The root of the exception tree. Each front translates it at one boundary."""


class ToolsiftError(Exception):
    """A failure whose message is written for the person who must act on it."""


class InvalidInputError(ToolsiftError):
    """A request, file or setting is wrong, or past a stated limit."""


class UnknownCatalogError(ToolsiftError):
    """This selector does not hold the catalogue that a digest names."""


class OverloadedError(ToolsiftError):
    """A bounded queue or a rate limit is full; the same request may succeed later."""
