"""The baseline: an operation as a tool, with every `$ref` inlined and nothing left out but cycles."""

from typing import Any

from gateway_service.handlers.openapi.bodies import best_media_type
from gateway_service.handlers.openapi.document import Document
from toolsift.tools import Tool

_NOT_OF_THE_SCHEMA = ("name", "in", "required")


def plain_tool(document: Document, name: str, method: str, path: str) -> Tool:
    item = document.mapping(document.root["paths"][path], path)
    operation = item[method.lower()]
    properties, required = {}, []
    for parameter in _inlined(document, [*item.get("parameters", ()), *operation.get("parameters", ())]):
        own = {key: value for key, value in parameter.items() if key not in _NOT_OF_THE_SCHEMA}
        description = {"description": own["description"]} if "description" in own else {}
        properties[parameter["name"]] = own.get("schema", own) | description
        required += [parameter["name"]] * (parameter.get("required") is True)
    if content := document.mapping(operation.get("requestBody"), "body").get("content"):
        body = _inlined(document, content[best_media_type(content)].get("schema", {}))
        properties |= body.get("properties") or {"body": body}
        required += body.get("required", ())
    description = "\n".join(operation[key] for key in ("summary", "description") if operation.get(key))
    return Tool(name, description, {"type": "object", "properties": properties, "required": required})


def _inlined(document: Document, node: Any, within: tuple[str, ...] = ()) -> Any:
    match node:
        case {"$ref": str(reference), **beside}:
            if reference in within:
                return {}
            return _inlined(document, document.lookup(reference), (*within, reference)) | beside
        case dict():
            return {key: _inlined(document, value, within) for key, value in node.items() if not key.startswith("x-")}
        case list():
            return [_inlined(document, value, within) for value in node]
    return node
