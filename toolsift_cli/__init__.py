"""The `toolsift` command."""
