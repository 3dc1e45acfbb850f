"""Results as a pandas data frame."""

from collections.abc import Iterable
from typing import Any

from vgg16.errors import UsageError
from vgg16.inference.results import Result


def to_dataframe(results: Iterable[Result]) -> Any:
    """Put results in a flat table.

    Args:
        results: As `Classifier.classify_many` gives them.

    Returns:
        A pandas DataFrame with a row for each result and the CSV's columns. A failed image has missing values.

    Raises:
        UsageError: pandas is not installed.
    """
    try:
        import pandas
    except ImportError as error:
        raise UsageError("a data frame needs pandas: run `pip install pandas`") from error
    frame = pandas.DataFrame([result.as_row() for result in results] or {"path": [], "error": []})
    # Plain columns would turn into floats or objects beside a failed image's missing values.
    types = {name: "Int64" for name in frame if name.startswith("index_")}
    if "unfamiliar" in frame:
        types["unfamiliar"] = "boolean"
    return frame.astype(types)
