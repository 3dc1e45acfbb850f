"""The ICC profile of a JPEG XL file. It is compressed in the format's own way, and imagecodecs doesn't hand it over."""

import ctypes
from functools import cache

from vgg16.threads import import_late

# From libjxl's decode.h.
_SUCCESS, _COLOUR_IS_READ = 0, 0x100
_ORIGINAL_PROFILE = 0


def read_profile(data: bytes) -> bytes | None:
    """None if the file's header is damaged, or libjxl is out of reach."""
    if not (libjxl := _libjxl()):
        return None
    if not (decoder := ctypes.c_void_p(libjxl.JxlDecoderCreate(None))):
        raise MemoryError
    try:
        libjxl.JxlDecoderSubscribeEvents(decoder, _COLOUR_IS_READ)
        libjxl.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data)))
        if libjxl.JxlDecoderProcessInput(decoder) != _COLOUR_IS_READ:
            return None
        size = ctypes.c_size_t()
        libjxl.JxlDecoderGetICCProfileSize(decoder, _ORIGINAL_PROFILE, ctypes.byref(size))
        profile = ctypes.create_string_buffer(size.value)
        status = libjxl.JxlDecoderGetColorAsICCProfile(decoder, _ORIGINAL_PROFILE, profile, size)
        return profile.raw if status == _SUCCESS else None
    finally:
        libjxl.JxlDecoderDestroy(decoder)


@cache
def _libjxl() -> ctypes.CDLL | None:
    """The copy that imagecodecs has loaded. Except on Windows, a module offers the functions of its libraries too."""
    library = ctypes.CDLL(import_late("imagecodecs._jpegxl").__file__)
    if not hasattr(library, "JxlDecoderCreate"):
        return None
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    return library
