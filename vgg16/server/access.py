"""Who may ask: the address to listen on, the token, and the Host and Origin headers."""

import hmac
import re
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address

from vgg16.errors import UsageError
from vgg16.server.limits import Refusal

_TOKEN = re.compile(r"[!-~]{16,1000}")
_NAME = r"[a-z0-9_.-]+"
_AUTHORITY = re.compile(rf"(?:\[([0-9a-f:.]+)\]|({_NAME}))(?::[0-9]{{1,5}})?")


class Access:
    """The rules for a server on `host`. Making them raises UsageError if they would leave it open to others."""

    def __init__(self, host: str, token: str | None, allow_host: Sequence[str] | str = ()) -> None:
        names = [name.lower() for name in ([allow_host] if isinstance(allow_host, str) else allow_host)]
        if wrong := [name for name in names if not re.fullmatch(_NAME, name)]:
            raise UsageError(f"`allow_host` takes a bare name such as photos.example.org, not {wrong[0]!r:.80}")
        if token is not None and not _TOKEN.fullmatch(token):
            raise UsageError("the token must be 16 to 1,000 ASCII letters, digits or signs, with no spaces")
        self.address = _as_address(host) or _look_up(host)
        if token is None and (names or not self.address.is_loopback):
            what = "`allow_host`" if self.address.is_loopback else f"listening on {host}"
            raise UsageError(f"{what} lets other machines in, so it needs a token: set $VGG16_TOKEN to a long secret")
        self.token = token
        self._names = {"localhost", host.lower(), *names}
        if not self.address.is_loopback:
            self._names.add(socket.gethostname().lower())

    def check_site(self, host: str, origin: str | None) -> None:
        """Raise Refusal for what another site's page sends, either openly or by pointing its own name at us."""
        match = _AUTHORITY.fullmatch(host.lower())
        if not match or not self._is_ours(match[1] or match[2]):
            raise Refusal(403, "the Host header names another server")
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            raise Refusal(403, "requests from other sites' pages are refused")

    def check_token(self, authorization: str) -> None:
        """Raise Refusal unless this Authorization header will do."""
        if self.token is None:
            return
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self.token.encode()):
            raise Refusal(401, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")

    def _is_ours(self, name: str) -> bool:
        if name in self._names:
            return True
        # Only a name can be pointed at us by a stranger, and behind a router we don't know our own number.
        address = _as_address(name)
        return address is not None and (address.is_loopback or not self.address.is_loopback)


def _as_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


def _look_up(host: str) -> IPv4Address | IPv6Address:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"`host` must be an address or a name of this machine, not {host!r:.80}") from error
    return min((ip_address(entry[4][0]) for entry in found), key=lambda address: address.version)
