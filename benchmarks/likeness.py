"""How well `find --like` finds a copy's original among PHOTOS, and the same flower in FLOWERS17/train."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from vgg16 import Classifier, find_images, find_like


def shrunk(image):
    return image.reduce(3)


def cropped(image):
    width, height = image.size
    return image.crop((width // 20, height * 3 // 20, width * 17 // 20, height * 19 // 20))


def captioned(image):
    image = image.copy()
    draw, top = ImageDraw.Draw(image), image.height * 4 // 5
    draw.rectangle((0, top, image.width, image.height), "white")
    draw.text((image.width // 20, top), "On holiday, day 3", "black", font_size=max(8, image.height // 8))
    return image


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos")
parser.add_argument("flowers17", type=Path)
options = parser.parse_args()
classifier = Classifier()

originals = find_images(options.photos).paths[3::5]
for alter in shrunk, cropped, ImageOps.mirror, ImageOps.grayscale, captioned:
    copies = (alter(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in originals)
    firsts = [find_like(classifier, copy, options.photos)[0].path for copy in copies]
    print(f"{alter.__name__}: the original is first for {np.sum(np.equal(firsts, originals))} of {len(originals)}")

same = [
    Path(match).parent.name == Path(query).parent.name
    for query in find_images(options.flowers17 / "test").paths
    for match in find_like(classifier, query, options.flowers17 / "train")
]
print(f"{np.mean(same):.1%} of the first ten are the same flower")
