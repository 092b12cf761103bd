"""The `tfarrow` command."""

from tfarrow._cli.commands import main

__all__ = ["main"]
