"""`toolsift probe`: a health check for containers, whose image has no curl."""

import click


@click.command("probe")
@click.argument("target")
def command(target: str) -> None:
    """Exit with 0 if a service is ready. TARGET is a gRPC HOST:PORT or an HTTP URL."""
    from toolsift_cli.processes import answers_http, serves_grpc

    is_ready = answers_http if target.startswith(("http://", "https://")) else serves_grpc
    if not is_ready(target):
        raise click.ClickException(f"{target} is not ready")
