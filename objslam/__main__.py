"""The `objslam` command."""

import sys

import typer

from objslam.errors import InputError
from objslam.lab.commands.main import app


def main() -> None:
    try:
        app()
    except InputError as error:
        typer.echo(f"objslam: {error}", err=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
