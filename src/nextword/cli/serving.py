"""The command that starts the server."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.cli import common as c
from nextword.errors import needs_extra
from nextword.options import ServeOptions


@c.with_options(ServeOptions)
def serve(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Model folders or ARPA files.")],
    **options: Any,
) -> None:
    """Start the playground, and an API that OpenAI's and LibreTranslate's clients can call."""
    with needs_extra("serve"):
        from nextword.web import serve

    serve(models, **{"api_key": os.environ.get("NEXTWORD_API_KEY") or None} | options)
