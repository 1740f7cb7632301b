"""Rewriting the parts of Swagger 2.0 that calls depend on into OpenAPI 3's form."""

from yarl import URL

from gateway_service.handlers.openapi.bodies import FORM, MULTIPART
from gateway_service.handlers.openapi.document import Document, flag, listed
from toolsift.tools import Json

_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def servers(document: Document, operation: Json) -> list[Json]:
    """A missing host or scheme is that of the document itself."""
    own = URL(document.uri)
    path = "/" + str(document.root.get("basePath") or "").lstrip("/")
    if not (host := document.root.get("host") or own.host_port_subcomponent):
        return []
    schemes = listed(operation.get("schemes") or document.root.get("schemes")) or [own.scheme]
    serves_itself_plainly = own.scheme == "http" and host == own.host_port_subcomponent
    is_plain = "http" in schemes and ("https" not in schemes or serves_itself_plainly)
    return [{"url": f"{'http' if is_plain else 'https'}://{host}{path}"}]


def security_schemes(document: Document) -> Json:
    schemes = {}
    for name, node in document.mapping(document.root.get("securityDefinitions"), "securityDefinitions").items():
        scheme = document.mapping(node, f"the security scheme {name}")
        if scheme.get("type") == "basic":
            scheme = {"type": "http", "scheme": "basic"}
        schemes[name] = scheme | {"flows": {"clientCredentials": scheme}}
    return schemes


def inputs(document: Document, operation: Json, parameters: list[Json]) -> tuple[list[Json], Json]:
    """Return an operation's `parameters` and `requestBody`."""
    stated = _content_types(parameters) or listed(operation.get("consumes") or document.root.get("consumes"))
    consumes = [str(each) for each in stated]
    fields = [parameter for parameter in parameters if parameter["in"] == "formData"]
    body = _form(fields, consumes) if fields else {}
    for parameter in parameters:
        if parameter["in"] == "body":
            media = {"schema": parameter.get("schema")}
            body = parameter | {"content": dict.fromkeys(consumes or ["application/json"], media)}
    others = [parameter for parameter in parameters if parameter["in"] not in ("body", "formData")]
    return [parameter | _style(parameter) for parameter in others], body


def _content_types(parameters: list[Json]) -> list[object]:
    """Unlike OpenAPI 3, Swagger does not have a `Content-Type` parameter ignored."""
    for parameter in parameters:
        if (parameter["in"], parameter["name"].lower()) == ("header", "content-type"):
            return [parameter["default"]] if parameter.get("default") else listed(parameter.get("enum"))
    return []


def _form(fields: list[Json], consumes: list[str]) -> Json:
    required = [field["name"] for field in fields if flag(field.get("required"))]
    schema = {"type": "object", "properties": {field["name"]: field for field in fields}, "required": required}
    has_file = any(field.get("type") == "file" for field in fields)
    media_type = MULTIPART if has_file or (MULTIPART in consumes and FORM not in consumes) else FORM
    media = {"schema": schema, "encoding": {field["name"]: _style(field) for field in fields}}
    return {"required": bool(required), "content": {media_type: media}}


def _style(parameter: Json) -> Json:
    collection = str(parameter.get("collectionFormat", "csv"))
    return {"explode": collection == "multi"} | ({"style": _STYLES[collection]} if collection in _STYLES else {})
