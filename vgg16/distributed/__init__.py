"""Classifying and embedding on Ray Data. Each actor holds one Classifier, so there is no second pipeline."""

from vgg16.distributed.run import Totals, run_on_ray
from vgg16.distributed.tasks import Classify, Embed

__all__ = ["Classify", "Embed", "Totals", "run_on_ray"]
