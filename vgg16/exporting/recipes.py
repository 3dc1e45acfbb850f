"""A model's crop recipe in words, for someone who runs an export in another program."""

from vgg16.images.crops import usual_scale
from vgg16.weights import Weights


def recipe_in_words(weights: Weights) -> str:
    """How to get from a photo to the exported model's input."""
    rows, columns = weights.architecture.input_shape
    size = f"{rows} rows by {columns} columns"
    colour = ", ".join(str(round(value)) for value in weights.mean[::-1])
    steps = {
        "center": f"Resize (bilinear, antialiased) to just cover {usual_scale(rows)} rows by {usual_scale(columns)} "
        f"columns, rounding down, and take the centre {size}",
        "square": f"Take the largest centre part in the shape of {size}, and resize it as scikit-image does",
        "squash": f"Resize the whole photo (bilinear, antialiased) to {size}",
        "pad": f"Resize (bilinear, antialiased) to just fit {size}, and centre it on the colour ({colour})",
    }
    return f"Turn the photo upright, in sRGB. {steps[weights.crop]}. Give it as float32 RGB from 0 to 255."
