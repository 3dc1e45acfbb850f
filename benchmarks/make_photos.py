"""Make the timing sets from a folder of ordinary photos: 2,000 links, thumbnails, and 12-megapixel files."""

import argparse
from pathlib import Path

import pillow_heif
from PIL import Image, ImageOps

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("into", type=Path)
options = parser.parse_args()
pillow_heif.register_heif_opener()
photos = sorted(options.photos.resolve().rglob("*.jpg"))


def path_in(folder, name):
    (options.into / folder).mkdir(parents=True, exist_ok=True)
    return options.into / folder / name


def mosaic(number):
    """Tiled from photos at their own scale: an enlargement would have too little detail, and decode too fast."""
    image = Image.new("RGB", (4032, 3024))
    for place in range(48):
        with Image.open(photos[(48 * number + place) % len(photos)]) as photo:
            image.paste(ImageOps.fit(photo, (504, 504)), (place % 8 * 504, place // 8 * 504))
    return image


for number in range(2000):
    path_in("2000", f"{number:04}.jpg").symlink_to(photos[number * 3 % len(photos)])
for number in range(200):
    with Image.open(photos[number % len(photos)]) as photo:
        photo.resize((96, 72)).save(path_in("thumbnails", f"{number:03}.jpg"))
heic = {"quality": 50, "enc_params": {"preset": "ultrafast"}}
for folder, suffix, files, links, settings in (
    ("12mp-jpg", "jpg", 10, 100, {"quality": 90}),
    ("12mp-png", "png", 2, 24, {"compress_level": 3}),
    ("12mp-heic", "heic", 1, 12, heic),
    ("12mp-heic-tiled", "heic", 1, 12, heic | {"tile_size": 512}),  # as phones lay it out
):
    for number in range(links):
        path = path_in(folder, f"{number:03}.{suffix}")
        if number < files:
            mosaic(number).save(path, **settings)
        else:
            path.symlink_to(f"{number % files:03}.{suffix}")
