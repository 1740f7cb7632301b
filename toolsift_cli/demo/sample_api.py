"""The sample API over HTTP, described at `/openapi.json`. Run it with `python -m toolsift_cli.demo.sample_api`."""

import inspect
from collections.abc import Callable
from typing import Literal, NamedTuple

import click
import uvicorn
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from toolsift.errors import InvalidInputError
from toolsift.tools import Json, Tool
from toolsift_cli.demo.operations import Operations


class Endpoint(NamedTuple):
    """One operation's route. A GET takes its arguments from the query, and a POST from a JSON body."""

    method: Literal["GET", "POST"]
    path: str
    function: Callable[..., Json]

    def adapter(self) -> TypeAdapter[Json]:
        """Describes the function's arguments, and calls it with valid ones."""
        return TypeAdapter(self.function)  # type: ignore[arg-type]  # pydantic takes functions, but its hints do not

    def tool(self) -> Tool:
        schema = self.adapter().json_schema()
        for argument in schema["properties"].values():
            del argument["title"]
            argument.pop("default", None)
        parameters = {"type": "object", "properties": schema["properties"], "required": schema.get("required", [])}
        return Tool(self.function.__name__, inspect.getdoc(self.function) or "", parameters)

    def describe(self) -> Json:
        tool = self.tool()
        responses = {"200": {"description": "The result."}, "400": {"description": "What was wrong."}}
        operation: Json = {"operationId": tool.name, "summary": tool.description, "responses": responses}
        if self.method == "POST":
            content = {"application/json": {"schema": tool.parameters}}
            return operation | {"requestBody": {"required": True, "content": content}}
        parameters = [
            {"name": name, "in": "query", "required": name in tool.parameters["required"], "schema": schema}
            for name, schema in tool.parameters["properties"].items()
        ]
        return operation | {"parameters": parameters}

    def route(self) -> Route:
        call = self.adapter()

        async def respond(request: Request) -> JSONResponse:
            try:
                if self.method == "POST":
                    return JSONResponse(call.validate_json(await request.body()))
                return JSONResponse(call.validate_python(dict(request.query_params)))
            except ValidationError as error:
                faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
                return JSONResponse({"error": "; ".join(faults)}, 400)
            except InvalidInputError as error:
                return JSONResponse({"error": str(error)}, 400)

        return Route(self.path, respond, methods=[self.method])


def _endpoints(operations: Operations) -> list[Endpoint]:
    return [
        Endpoint("GET", "/calc/add", operations.add),
        Endpoint("GET", "/calc/subtract", operations.subtract),
        Endpoint("GET", "/calc/multiply", operations.multiply),
        Endpoint("GET", "/calc/divide", operations.divide),
        Endpoint("GET", "/api/weather", operations.get_weather),
        Endpoint("GET", "/api/currency", operations.convert_currency),
        Endpoint("GET", "/api/translate", operations.translate_text),
        Endpoint("GET", "/api/stock", operations.get_stock_quote),
        Endpoint("GET", "/api/calendar", operations.list_calendar_events),
        Endpoint("POST", "/api/email", operations.send_email),
        Endpoint("GET", "/api/news", operations.get_news),
        Endpoint("GET", "/api/contacts", operations.search_contacts),
        Endpoint("POST", "/api/todo", operations.create_todo),
    ]


def sample_tools() -> list[Tool]:
    """The API's thirteen operations as tools."""
    return [endpoint.tool() for endpoint in _endpoints(Operations())]


def document() -> Json:
    """The API's OpenAPI document."""
    return {
        "openapi": "3.1.0",
        "info": {"title": "toolsift sample API", "version": "1.0.0"},
        "servers": [{"url": "/"}],
        "paths": {each.path: {each.method.lower(): each.describe()} for each in _endpoints(Operations())},
    }


def create_app() -> Starlette:
    """The operations, `/openapi.json`, and `/outbox`, which shows the mail that would have been sent."""
    operations = Operations()
    return Starlette(
        routes=[
            *(endpoint.route() for endpoint in _endpoints(operations)),
            Route("/openapi.json", lambda _: JSONResponse(document())),
            Route("/outbox", lambda _: JSONResponse(list(operations.outbox))),
        ]
    )


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=9000, show_default=True)
def main(host: str, port: int) -> None:
    """Serve the sample API."""
    uvicorn.run(create_app(), host=host, port=port, access_log=False)


if __name__ == "__main__":
    main()
