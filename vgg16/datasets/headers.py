"""What the words in a label file say: the role that a header gives its column, and the names of splits."""

import re
import unicodedata

# These three have a fixed meaning, and a table may hold them all.
CLASS_COLUMNS = ("class_index", "id", "label")

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}

YES_OR_NO = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}

_CLASS = r"(class|classes|label|category|target|species|breed|synset|wnid)(id|idx|index|name)?s?"
_TRUTH = rf"(true|actual|correct|expected|gt|groundtruth){_CLASS}|(ground)?truth|actual|expected|gt|ytrue"

# A header is only a hint, since a column with any other name is judged by its values. The first match counts.
_ROLES = {
    "file": r"file|filename|path",
    "class_index": r"classindex",
    "id": r"id",
    "label": r"label",
    "split": r"split",
    "is_validation": r"is(val|valid|validation)",
    "is_training": r"is(train|training)(image)?",
    "is_test": r"istest",
    "photo": r"(image|img|photo|picture|file)(file)?(id|name|path|number|no)?s?|fname",
    "class": rf"{_CLASS}|{_TRUTH}|predictionstring",
    "row_number": r"index|idx|row(id|no|num|number)?|no|nr|unnamed\d+",
    "other": r"(bbox|box)?([xy](min|max|\d)?|[wh]|width|height|left|top|right|bottom)|b?box|size|fold|url|date"
    r"|notes?|comments?|remarks?|confidence|score|pred(icted|iction)?(class|label)?",
}


def role_of(header: str) -> str | None:
    letters = _letters(header)
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, letters)), None)


def says_truth(header: str) -> bool:
    """Whether a header sets the true class apart from a model's answer, as `true_label` does."""
    return bool(re.fullmatch(_TRUTH, _letters(header)))


def _letters(header: str) -> str:
    """Case, spaces and punctuation don't count, so `ImageId` is `image_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())
