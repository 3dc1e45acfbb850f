"""Camera RAW, from the camera's own preview if that is large enough, and otherwise from the sensor's data."""

import io
from math import prod
from typing import IO, Any

from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.formats.arrays import open_array
from vgg16.images.formats.jpeg import open_jpeg
from vgg16.images.limits import check_size
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.threads import import_late

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, for each of LibRaw's values of `flip`
_SWAPS_AXES = (5, 6, 7, 8)
_LEAST_PREVIEW_SIDE = 480  # smaller ones are thumbnails, which are coarse and often have black bars
_NEARLY_FULL = 0.9  # a full-size preview lacks the sensor's margins


def open_raw(stream: IO[bytes], request: Request) -> Opened:
    rawpy = import_late("rawpy")
    raw, name = rawpy.RawPy(), getattr(stream, "name", None)
    try:
        if isinstance(name, str) and name.isascii():  # then LibRaw reads only the parts that it needs
            raw.open_file(name)
        else:
            stream.seek(0)
            raw.open_buffer(stream)
    except rawpy.LibRawError as error:
        raise _unreadable(error) from error
    check_size(raw.sizes.raw_width, raw.sizes.raw_height)
    return _open_preview(raw, request) or _open_sensor(raw, request)


def _unreadable(error: Exception) -> Exception:
    if isinstance(error, import_late("rawpy").LibRawUnsufficientMemoryError):
        return MemoryError()
    return ImageError("RAW file is damaged or cut short, or from a camera that LibRaw doesn't know")


def _open_preview(raw: Any, request: Request) -> Opened | None:
    sensor = raw.sizes
    try:
        data = raw.extract_thumb().data
        preview = open_jpeg(io.BytesIO(data), request) if isinstance(data, bytes) else open_array(data, request)
    except Exception:  # it is missing, damaged or of another kind, but the sensor's data may be fine
        return None
    enough = _NEARLY_FULL * min(sensor.width, sensor.height)
    if request.short_side:
        enough = min(enough, max(request.short_side, _LEAST_PREVIEW_SIDE))
    if min(preview.size) < enough:
        return None
    orientation = _ORIENTATIONS[sensor.flip & 7]
    # Cameras store a preview as the sensor lies, but some converters turn it upright.
    width, height = preview.size
    is_turned = (width - height) * (sensor.width - sensor.height) < 0
    if is_turned and orientation not in _SWAPS_AXES:
        return None  # nothing says which way it was turned

    def decode() -> Decoded:
        decoded = preview.decode()
        if is_turned:
            return decoded._replace(orientation=None)
        return decoded if orientation == 1 else decoded._replace(orientation=orientation)

    return preview._replace(decode=decode)


def _open_sensor(raw: Any, request: Request) -> Opened:
    size = raw.sizes.width, raw.sizes.height
    # At half size, each square of four photosites gives a pixel, and nothing has to be interpolated.
    at_half_size = 0 < request.short_side <= min(size) // 2

    def decode() -> Decoded:
        # One thread, because a process that forks after OpenMP has started its own leaves the child hanging.
        with raw, import_late("threadpoolctl").threadpool_limits(1, "openmp"):
            try:
                pixels = raw.postprocess(use_camera_wb=True, half_size=at_half_size, gamma=(2.4, 12.92))
            except import_late("rawpy").LibRawError as error:
                raise _unreadable(error) from error
        if not pixels.any():  # LibRaw skips data that it can't make sense of, and a real sensor has noise
            raise ImageError("RAW file is damaged (its sensor data is blank)")
        return Decoded(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))  # LibRaw turns it upright

    return Opened(size, (2 if at_half_size else 4) * prod(size), decode)
