"""PPM and PGM, whose header gives the value of white."""

from typing import IO

import numpy as np

from vgg16.errors import ImageError
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import pillow_header
from vgg16.images.formats.pillow import open_header
from vgg16.images.limits import deep_cost
from vgg16.images.opened import Decoded, Opened, Request


def open_ppm(stream: IO[bytes], request: Request) -> Opened:
    image = pillow_header("PIL.PpmImagePlugin.PpmImageFile", stream)
    [tile] = image.tile
    if tile.args not in ("I;16B", ("RGB", 65535)) or tile.codec_name == "ppm_plain":
        return open_header(image, request._replace(bit_depth=16))  # Pillow scales deep gray to 65,535

    # A white of 65,535 may only name the container, as cameras use it.
    shape = image.height, image.width, len(image.getbands())
    deep_bytes = 2 * shape[0] * shape[1] * shape[2]

    def decode() -> Decoded:
        stream.seek(tile.offset)
        if len(data := stream.read(deep_bytes)) < deep_bytes:
            raise ImageError("file is cut short")
        return from_samples(Samples(np.frombuffer(data, ">u2").reshape(shape)), request.bit_depth)

    return Opened(image.size, deep_cost(deep_bytes), decode)
