"""The HTTP and gRPC faces: each decodes, calls the gateway and encodes."""
