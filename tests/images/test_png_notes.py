"""A PNG's text and profile are no reason to lose its picture."""

import zlib

import pytest
from helpers import encoded
from image_files import CLEAN, assert_twin, exif_block, png_chunk, swapped_profile, turned
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.loading import load_picture

EXIF = exif_block(6)
TURN = png_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(f"\nexif\n{len(EXIF)}\n{EXIF.hex()}".encode()))
HISTORY = zlib.compress(b"<rdf:li>xmp.did:0123</rdf:li>" * 50_000)  # editors list every file that was pasted in
NOTES = {
    "long zTXt": png_chunk(b"zTXt", b"Raw profile type xmp\0\0" + HISTORY),
    "long iTXt": png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + HISTORY),
    "damaged text": png_chunk(b"tEXt", b"Title\0cat").replace(b"cat", b"dog"),
}


def with_chunks(chunks, place=33):
    data = encoded(CLEAN, "PNG")
    return data[:place] + chunks + data[place:]


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("note", NOTES.values(), ids=NOTES)
def test_the_picture_and_its_orientation_outlast_a_note(note, place):
    assert_twin(with_chunks(note + TURN, place), turned(CLEAN, 6))


def test_only_a_damaged_profile_is_dropped():
    profile = png_chunk(b"iCCP", b"name\0\0" + zlib.compress(swapped_profile()))
    assert_twin(with_chunks(profile.replace(b"name", b"nome")), CLEAN)
    assert_twin(
        with_chunks(profile + NOTES["long zTXt"]), CLEAN.convert("RGB", (0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0)), 0.5
    )


def test_a_profile_of_several_megabytes_is_applied_up_to_a_limit():
    def with_profile(size):
        profile = size.to_bytes(4) + swapped_profile()[4:].ljust(size - 4, b"\0")
        return with_chunks(png_chunk(b"iCCP", b"name\0\0" + zlib.compress(profile, 1)))

    assert_twin(with_profile(3 << 20), Image.merge("RGB", CLEAN.split()[::-1]), 0.5)
    with pytest.raises(ImageError, match=r"^its colour profile is past the limit of 16 MiB"):
        load_picture(with_profile(17 << 20))


def test_a_cut_is_still_an_error():
    with pytest.raises(ImageError, match="cut short"):
        load_picture(with_chunks(NOTES["long zTXt"])[:-500])
