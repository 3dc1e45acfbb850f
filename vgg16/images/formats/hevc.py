"""A large HEIC picture through FFmpeg, which decodes faster than libheif, and shrinks before it converts colour.

This takes only the plain layouts that cameras write. All else, and whatever FFmpeg refuses, is left to libheif.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, gcd, prod

import av
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from PIL import Image

from vgg16.images.formats.heif_items import Items, Properties

if [int(part) for part in av.__version__.split(".")[:2]] < [19, 2]:  # another package may have brought an older one
    raise ImportError("this PyAV lacks options, or ignores the range that it is given")

_THREADS = 4  # as many as libheif takes
_PADDING = 128  # more than an encoder and FFmpeg together add to a side
_MATRICES = {1: "ITU709", 2: "ITU601", 5: "ITU601", 6: "ITU601", 9: "BT2020"}  # by H.273's numbers; 2 is "unspecified"
_NO_CODES = b"nclx\0\2\0\2\0\2\x80"  # all unspecified, which libheif takes for no box
_TURNS = {
    (b"irot", b"\0"): None,
    (b"irot", b"\1"): Image.Transpose.ROTATE_90,
    (b"irot", b"\2"): Image.Transpose.ROTATE_180,
    (b"irot", b"\3"): Image.Transpose.ROTATE_270,
    (b"imir", b"\0"): Image.Transpose.FLIP_TOP_BOTTOM,
    (b"imir", b"\1"): Image.Transpose.FLIP_LEFT_RIGHT,
}
_TRANSFORMS = {b"irot", b"imir", b"clap", b"iscl"}
_AVERAGING = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

type _Coding = tuple[str, bool]  # of YCbCr: the matrix, and whether the range is full


class _UnusualError(Exception):
    """The file is not laid out as this module expects."""


@dataclass(frozen=True)
class _Grid:
    """A picture as it is stored, before it is turned. One without tiles is a grid of one."""

    size: tuple[int, int]
    tile_size: tuple[int, int]
    tiles: list[int]  # their items, row by row; those at the right and the bottom may overhang
    configuration: bytes  # the decoder's, which all tiles share
    coding: _Coding | None  # from an `nclx` box, which outranks what the tiles' own bytes say


def shrunk_picture(items: Items, size: tuple[int, int], most_shrinking: int) -> Image.Image | None:
    """The main picture, upright and in RGB, at `size` divided by a whole number. None leaves it to libheif."""
    try:
        transforms = [each for each in items.properties[items.main] if each[0] in _TRANSFORMS]
        _expect(len(dict(transforms)) == len(transforms))  # none comes twice
        turns = [_TURNS[each] for each in transforms]
        grid = _grid(items)
        is_sideways = Image.Transpose.ROTATE_90 in turns or Image.Transpose.ROTATE_270 in turns
        _expect(grid.size == (size[::-1] if is_sideways else size))  # only `size` has been held to the limits
        # No shrunk pixel may straddle two tiles, or the picture's edge.
        factor = max(each for each in range(1, most_shrinking + 1) if gcd(*grid.size, *grid.tile_size) % each == 0)
        _expect(factor > 1)
        image = _pasted(grid, _frames(items, grid), factor)
    except _UnusualError, LookupError, struct.error, av.FFmpegError:
        return None
    for turn in turns:
        image = image if turn is None else image.transpose(turn)
    return image


def _grid(items: Items) -> _Grid:
    properties = items.properties[items.main]
    size = _size(properties)
    if items.kinds[items.main] == b"hvc1":
        return _Grid(size, size, [items.main], dict(properties)[b"hvcC"], _coding(properties))
    _expect(items.kinds[items.main] == b"grid")
    tiles = items.parts(items.main)
    shared = items.properties[tiles[0]]
    _expect(all(items.kinds[tile] == b"hvc1" and items.properties[tile] == shared for tile in tiles))
    _expect(_TRANSFORMS.isdisjoint(dict(shared)))
    tile_size = _size(shared)
    _expect(0 < len(tiles) * prod(tile_size) <= 2 * prod(size))  # or the picture's size would not limit the work
    columns, rows = ceil(size[0] / tile_size[0]), ceil(size[1] / tile_size[1])
    layout = items.contents(items.main)
    is_wide, last_row, last_column = struct.unpack_from("xBBB", layout)
    _expect(struct.unpack_from(">II" if is_wide else ">HH", layout, 4) == size)
    _expect((columns, rows, columns * rows) == (last_column + 1, last_row + 1, len(tiles)))
    return _Grid(size, tile_size, tiles, dict(shared)[b"hvcC"], _coding(properties + shared))


def _pasted(grid: _Grid, frames: Iterator[av.VideoFrame], factor: int) -> Image.Image:
    image = Image.new("RGB", (grid.size[0] // factor, grid.size[1] // factor))
    width, height = (side // factor for side in grid.tile_size)
    corners = [(left, top) for top in range(0, image.height, height) for left in range(0, image.width, width)]
    scaler, count = VideoReformatter(), 0
    for frame in frames:
        _expect(frame.pts == count and (frame.width, frame.height) == grid.tile_size)
        _expect(frame.format.name.startswith("yuv"))
        matrix, is_full_range = grid.coding or (_MATRICES[frame.colorspace], frame.color_range == ColorRange.JPEG)
        tile = scaler.reformat(
            frame,
            width,
            height,
            "rgb0",
            src_colorspace=matrix,
            src_color_range="JPEG" if is_full_range else "MPEG",
            dst_color_range="JPEG",
            interpolation=_AVERAGING,
            threads=1,
        ).planes[0]
        image.paste(
            Image.frombytes("RGB", (width, height), memoryview(tile), "raw", "RGBX", tile.line_size), corners[count]
        )
        count += 1
    _expect(count == len(grid.tiles))
    return image


def _frames(items: Items, grid: _Grid) -> Iterator[av.VideoFrame]:
    """The decoded tiles, each with its number as `pts`."""
    decoder = av.CodecContext.create("hevc", "r")
    decoder.extradata = grid.configuration
    decoder.thread_count, decoder.thread_type = _THREADS, "FRAME" if len(grid.tiles) > 1 else "SLICE"
    decoder.options = {
        "err_detect": "explode",  # or it would pass over a header that it can't read
        "max_pixels": str(prod(side + _PADDING for side in grid.tile_size)),
        "skip_loop_filter": "all",  # it smooths the edges of blocks, which shrinking does too
    }
    for number, tile in enumerate(grid.tiles):
        packet = av.Packet(items.contents(tile))
        _expect(packet.size > 0)  # an empty one would mean the end
        packet.pts = number
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def _size(properties: Properties) -> tuple[int, int]:
    return struct.unpack_from(">II", dict(properties)[b"ispe"], 4)


def _coding(properties: Properties) -> _Coding | None:
    for kind, contents in properties:
        if kind == b"colr" and contents.startswith(b"nclx") and contents != _NO_CODES:
            matrix, flags = struct.unpack_from(">HB", contents, 8)
            return _MATRICES[matrix], flags >= 0x80
    return None


def _expect(holds: bool) -> None:
    if not holds:
        raise _UnusualError
