"""Small OpenAPI documents."""

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def document(paths, version="3.0.3", **fields):
    return {"openapi": version, "info": {"title": "Test", "version": "1"}, "paths": paths, **fields}


def one_operation(method="get", path="/things", *, version="3.0.3", top=None, **operation):
    """A document whose only operation is `op`. `top` holds further top-level fields."""
    return document({path: {method: {"operationId": "op", **operation}}}, version, **(top or {}))


def parameter(name, place="query", schema=STRING, **fields):
    return {"name": name, "in": place, "schema": schema, **fields}


def body(schema, media_type="application/json", required=True, **media):
    return {"required": required, "content": {media_type: {"schema": schema, **media}}}


def record(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def array(items):
    return {"type": "array", "items": items}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def schemas(**named):
    return {"components": {"schemas": named}}
