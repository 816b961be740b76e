"""Where the server listens, and whom it answers."""

import ipaddress
import os
from dataclasses import dataclass

from nextword.errors import NextwordError
from nextword.options.base import option
from nextword.options.hardware import Hardware


@dataclass(frozen=True)
class ServeOptions(Hardware):
    port: int = option(8000, "The port to listen on; 0 takes a free one.", 0, 65_535)
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs an API key.")
    api_key: str | None = option(None, "The key that clients must send. Default: $NEXTWORD_API_KEY.")
    allow_host: tuple[str, ...] = option((), "Another name that the server goes by. Can be repeated.")
    allow_origin: tuple[str, ...] = option(
        (), "A site whose pages may call it, as https://name; or *, which needs an API key. Can be repeated."
    )
    queue: int = option(256, "Requests in hand at once. More get the status 503.", 1, 100_000)

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __post_init__(self) -> None:
        object.__setattr__(self, "api_key", self.api_key or os.environ.get("NEXTWORD_API_KEY") or None)
        if not (self.is_local or self.api_key):
            raise NextwordError(f"Other machines could reach --host {self.host}, so give --api-key too.")
