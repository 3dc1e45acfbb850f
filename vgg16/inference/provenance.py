"""The weights and options that made a result, in the form that files record them."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from vgg16 import __version__
from vgg16.inference.classifier import Classifier

type Provenance = dict[str, Any]  # of JSON values

# Weights that are held in memory are read through for their fingerprint, which is too slow to repeat for each call.
_fingerprints: WeakKeyDictionary[Classifier, str] = WeakKeyDictionary()


def provenance_of(classifier: Classifier) -> Provenance:
    """Whatever about a classifier changes its numbers. `weights` is None unless they came from a user's file."""
    weights, protocol = classifier.weights, classifier.protocol
    if classifier not in _fingerprints:
        _fingerprints[classifier] = weights.fingerprint
    return {
        "version": __version__,
        "weights": str(weights.file) if weights.file else None,
        "fingerprint": _fingerprints[classifier],
        "architecture": weights.architecture.name,
        "size": list(weights.architecture.input_shape),
        "engine": classifier.engine,
        "protocol": protocol.name,
        "crop": protocol.recipe if protocol.uses_recipe else None,
        "scales": None if protocol.uses_recipe else list(protocol.scales),
        "bit_depth": classifier.settings.bit_depth,
    }


def common_provenance(records: Iterable[Provenance]) -> Provenance:
    """The fields on which all the records agree, so that a file of mixed rows claims nothing false."""
    first, *others = list(records) or [{}]
    return {name: value for name, value in first.items() if all((name, value) in other.items() for other in others)}
