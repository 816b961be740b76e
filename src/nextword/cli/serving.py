"""The command that starts the server."""

from pathlib import Path
from typing import Annotated

import typer

from nextword.errors import needs_extra
from nextword.options import ServeOptions


def serve(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Model folders or ARPA files.")],
    *,
    options: ServeOptions,
) -> None:
    """Start the playground, and an API that OpenAI's and LibreTranslate's clients can call."""
    with needs_extra("serve"):
        from nextword.web import serve

    serve(models, options)
