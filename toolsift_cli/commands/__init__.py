"""One module per subcommand. Each imports a service only when it runs, so that `--help` is instant."""
