"""gRPC services as sources: each unary method is a tool."""
