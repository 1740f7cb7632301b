"""Reading a document's operations. One that cannot be read is skipped, with the reason."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urljoin

from gateway_service.handlers.openapi import swagger
from gateway_service.handlers.openapi.arguments import Arguments
from gateway_service.handlers.openapi.dialect import Definitions
from gateway_service.handlers.openapi.document import Document, flag, listed
from gateway_service.handlers.openapi.endpoint import PLACEHOLDER, Endpoint
from gateway_service.handlers.openapi.naming import Route, is_read, name_operations
from gateway_service.handlers.openapi.wording import describe_operation
from gateway_service.handlers.settings import is_web_address
from toolsift.errors import InvalidInputError
from toolsift.tools import Json, Tool

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
# The specification has the first three ignored as parameters. The rest belong to the connection.
_RESERVED_HEADERS = (
    *("accept", "content-type", "authorization"),
    *("host", "content-length", "transfer-encoding", "connection", "upgrade", "cookie", "proxy-authorization"),
)


@dataclass(frozen=True, slots=True)
class Described:
    """An operation as the document describes it."""

    tool: Tool
    schema: Json
    endpoint: Endpoint
    read_only: bool
    labels: tuple[str, ...]


class OperationReader:
    """`supplied` holds the place and lower-case name of each parameter that the configuration fills in."""

    def __init__(self, document: Document, supplied: Collection[tuple[str, str]], variables: Mapping[str, str]) -> None:
        self.skipped: dict[str, str] = {}
        self._document = document
        self._definitions = Definitions(document)
        self._hidden = {*supplied, *(("header", name) for name in _RESERVED_HEADERS)}
        self._variables = variables

    def read(self) -> list[Described]:
        found = {route: (item, operation) for route, item, operation in self._find()}
        names = name_operations({route: _identifier(operation) for route, (_, operation) in found.items()})
        described = []
        for route, (item, operation) in found.items():
            try:
                described.append(self._describe(names[route], route, item, operation))
            except InvalidInputError as error:
                self.skipped[names[route]] = f"{route}: {error}"
        return described

    def own_server(self) -> str | None:
        """Return the server that the document names at its top level."""
        return self._server({}, {})

    def _find(self) -> Iterator[tuple[Route, Json, Json]]:
        document = self._document
        for path, node in document.mapping(document.root.get("paths"), f"{document.name}: paths").items():
            try:
                item = {} if path.startswith("x-") else document.mapping(node, "the path item")
                operations = {method.upper(): item[method] for method in item if method.lower() in _METHODS}
                operations |= document.mapping(item.get("additionalOperations"), "additionalOperations")
            except InvalidInputError as error:
                self.skipped[path] = str(error)
                continue
            for method, operation in operations.items():
                try:
                    yield Route(method, path), item, document.mapping(operation, "the operation")
                except InvalidInputError as error:
                    self.skipped[str(Route(method, path))] = str(error)

    def _describe(self, name: str, route: Route, item: Json, operation: Json) -> Described:
        declared, request_body = self._inputs(route, item, operation)
        arguments = Arguments(self._document, self._definitions, route.path)
        parameters = tuple(arguments.add_parameter(parameter) for parameter in declared)
        body = arguments.add_body(request_body)
        shown, schema = arguments.schemas()
        endpoint = Endpoint(*route, self._server(item, operation), parameters, body, self._security(operation))
        labels = (str(route), *(f"tag:{tag}" for tag in listed(operation.get("tags"))))
        tool = Tool(name, _description(route, item, operation), shown)
        return Described(tool, schema, endpoint, is_read(route, _identifier(operation)), labels)

    def _inputs(self, route: Route, item: Json, operation: Json) -> tuple[list[Json], Json]:
        """Return the parameters that the model gives, those of the path first, and the request body."""
        in_path = PLACEHOLDER.findall(route.path.partition("#")[0].partition("?")[0])
        found: dict[tuple[str, str], Json] = {("path", name): {"name": name, "in": "path"} for name in in_path}
        for node in (*_parameter_list(item), *_parameter_list(operation)):
            parameter = self._document.mapping(node, "a parameter")
            name, place = parameter.get("name"), parameter.get("in")
            if not (name and isinstance(name, str) and isinstance(place, str)):
                raise InvalidInputError("a parameter has no `name` or no `in`")
            if (place, name.lower()) not in self._hidden and (place != "path" or name in in_path):
                found[place, name.lower() if place == "header" else name] = parameter
        if self._document.is_swagger:
            return swagger.inputs(self._document, operation, list(found.values()))
        return list(found.values()), self._document.mapping(operation.get("requestBody"), "the request body")

    def _server(self, item: Json, operation: Json) -> str | None:
        """Return the first server that has, or can be given, a web address."""
        document = self._document
        if document.is_swagger:
            servers = swagger.servers(document, operation)
        else:
            servers = listed(operation.get("servers") or item.get("servers") or document.root.get("servers") or [{}])
        addresses = (self._address(document.mapping(server, "a server")) for server in servers)
        return next((address for address in addresses if is_web_address(address) and "{" not in address), None)

    def _address(self, server: Json) -> str:
        variables = self._document.mapping(server.get("variables"), "a server's variables")
        defaults = {name: self._document.mapping(each, name).get("default") for name, each in variables.items()}
        values = {name: str(value) for name, value in {**defaults, **self._variables}.items() if value is not None}
        address = PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), str(server.get("url") or "/"))
        try:
            return urljoin(self._document.uri, address)
        except ValueError:
            return ""

    def _security(self, operation: Json) -> tuple[Mapping[str, tuple[str, ...]], ...]:
        alternatives = listed(operation.get("security", self._document.root.get("security")))
        return tuple(
            {scheme: tuple(map(str, listed(scopes))) for scheme, scopes in alternative.items()}
            for alternative in alternatives
            if isinstance(alternative, dict)
        )


def _identifier(operation: Json) -> str:
    return str(operation.get("operationId") or "").strip()


def _parameter_list(owner: Json) -> list[object]:
    if not isinstance(parameters := owner.get("parameters") or [], list):
        raise InvalidInputError("`parameters` must be a list")
    return parameters


def _description(route: Route, item: Json, operation: Json) -> str:
    own, inherited = (describe_operation(each.get("summary"), each.get("description")) for each in (operation, item))
    text = own or f"{route} {inherited}".strip()
    return f"{text} (deprecated)" if flag(operation.get("deprecated")) else text
