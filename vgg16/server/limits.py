"""How much the server takes on, and how it says no."""

from dataclasses import dataclass

from vgg16.errors import Vgg16Error, require_within
from vgg16.images.limits import MAX_PIXELS

MAX_CONNECTIONS = 512
MAX_EMBEDDING_VALUES = 131_072  # pool4 fits whole; writing more as JSON would hold up other requests
MAX_OPTION_LENGTH = 2000
_LARGEST_BODIES_HELD = 8


@dataclass(frozen=True)
class Limits:
    """What one server accepts. Making one raises UsageError for a value that is out of range.

    Attributes:
        max_megabytes: Of one request's body. All the bodies in memory may add up to eight times this.
        max_megapixels: Of one image.
        max_queue: Images that are waiting or being worked on.
        timeout: Seconds that a client gets to send its headers, again for its body, and again to read the reply.
    """

    max_megabytes: int = 64
    max_megapixels: int = 64
    max_queue: int = 64
    timeout: int = 30

    def __post_init__(self) -> None:
        require_within("`max_megabytes`", self.max_megabytes, 1, 1000)
        require_within("`max_megapixels`", self.max_megapixels, 1, MAX_PIXELS // 10**6)
        require_within("`max_queue`", self.max_queue, 1, MAX_CONNECTIONS // 2)
        require_within("`timeout`", self.timeout, 1, 3600)

    @property
    def body_bytes(self) -> int:
        return self.max_megabytes * 10**6

    @property
    def held_bytes(self) -> int:
        return _LARGEST_BODIES_HELD * self.body_bytes


class Refusal(Vgg16Error):
    """A request that gets this HTTP status and reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
