"""Small image files of many kinds, and comparing what they decode to with a clean twin."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from helpers import blobs, encoded
from PIL import Image, ImageCms, ImageOps

from vgg16.images.loading import load_picture

CLEAN = blobs(0)
GRAY = CLEAN.convert("L")


def pixels(source, **options):
    return np.asarray(load_picture(source, **options).image, float)


def assert_twin(source, twin, tolerance=0.0, **options):
    found, expected = pixels(source, **options), np.asarray(twin.convert("RGB"), float)
    assert found.shape == expected.shape
    gap = np.abs(found - expected).mean()
    assert gap <= tolerance, f"{gap:.2f} levels from its twin"


def tiff(array, **options):
    data = io.BytesIO()
    if array.shape[2:] == (3,):
        options.setdefault("photometric", "rgb")
    tifffile.imwrite(data, array, **options)
    return data.getvalue()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, depth, colour, lines, key=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    body = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + line for line in lines)))
    return b"\x89PNG\r\n\x1a\n" + header + (png_chunk(b"tRNS", key) if key else b"") + body + png_chunk(b"IEND", b"")


def swapped_profile():
    """sRGB with its red and blue primaries exchanged, under sRGB's own name."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"####").replace(b"bXYZ", b"rXYZ").replace(b"####", b"bXYZ")


def deep(image, bits):
    return np.rint(np.asarray(image) / 255 * (2**bits - 1)).astype(np.uint16)


def png_with(array, **chunks):
    data = imagecodecs.png_encode(np.ascontiguousarray(array))
    return data[:33] + b"".join(png_chunk(kind.encode(), body) for kind, body in chunks.items()) + data[33:]


def box(kind, body):
    return struct.pack(">I", len(body) + 8) + kind + body


def exif_block(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def turned(image, orientation):
    """As Pillow turns it upright."""
    tagged = image.copy()
    tagged.info["exif"] = exif_block(orientation)
    return ImageOps.exif_transpose(tagged)


def light_of(image):
    """IEC 61966-2-1."""
    signal = np.asarray(image) / 255
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def dng(scene, preview=None, orientation=1, is_dng=True):
    """An sRGB sensor's view of `scene`, behind a thumbnail of something else, as cameras lay it out."""
    light = light_of(scene)
    rows, columns = np.indices(light.shape[:2])
    mosaic = np.rint(light[rows, columns, rows % 2 + columns % 2] * 4095).astype(np.uint16)  # RGGB
    xyz_to_srgb = (32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570)
    tags = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "Model"), (274, "H", 1, orientation)]
    if is_dng:
        tags += [(50706, "B", 4, (1, 4, 0, 0)), (50728, "2I", 3, (1,) * 6), (50778, "H", 1, 21)]
        tags += [(50721, "2i", 9, [part for value in xyz_to_srgb for part in (value, 10000)])]
    sensor_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    data = io.BytesIO()
    with tifffile.TiffWriter(data) as writer:
        thumbnail = np.asarray(blobs(9, (32, 24)))
        writer.write(thumbnail, subfiletype=1, subifds=2 if preview else 1, extratags=tags, metadata=None)
        if preview:
            strip, shape = encoded(preview, "JPEG", quality=95), (preview.height, preview.width, 3)
            writer.write(
                iter([strip]), shape=shape, dtype="u1", compression="jpeg", rowsperstrip=shape[0], subfiletype=1
            )
        writer.write(mosaic, photometric="cfa", extratags=sensor_tags, metadata=None)
    return data.getvalue()
