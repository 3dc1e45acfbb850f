"""Everything that a killed run needs in order to go on."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vgg16.errors import UsageError
from vgg16.files import replacing
from vgg16.output.run_record import require_equal_settings
from vgg16.training.history import Score, Step
from vgg16.weights import Weights


@dataclass
class State:
    start: Weights
    history: list[Step] = field(default_factory=list)  # epoch 0 is `start`
    variables: list[np.ndarray] = field(default_factory=list)  # the trained layers', then the optimizer's
    best: list[np.ndarray] = field(default_factory=list)  # the trained layers' at the best epoch
    rate_drops: int = 0
    stale_epochs: int = 0
    collapsed_epochs: int = 0


_COUNTS = ("rate_drops", "stale_epochs", "collapsed_epochs")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: dict[str, Any]  # what a resumed run must share with this one
    output_state: list[int] | None  # the file_state of a model that is already at the output's name

    def save(self, state: State) -> None:
        record = {name: getattr(state, name) for name in ("history", *_COUNTS)}
        record |= {"settings": self.settings, "start": state.start.describe(), "replaces": self.output_state}
        arrays: dict[str, Any] = {"record": json.dumps(record)} | state.start.named_arrays()
        for group in "variables", "best":
            arrays |= {f"{group}/{number}": array for number, array in enumerate(getattr(state, group))}
        with replacing(self.path) as partial, open(partial, "wb") as file:
            np.savez(file, **arrays)

    def load(self, overwrite: bool) -> State:
        try:
            with np.load(self.path) as file:
                arrays = dict(file)
            record = json.loads(arrays["record"].item())
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy share no error class
            raise UsageError(f"{self.path} is damaged; start again with `overwrite=True`") from error
        require_equal_settings(record["settings"], self.settings, str(self.path))
        if not overwrite and self.output_state not in (None, record.get("replaces")):
            raise UsageError(f"{self.path.with_suffix('')} was written after this run began; move it away to go on")
        start = Weights.from_description({key: arrays[key] for key in arrays if "." in key}, record["start"])
        history = [Step(axis, at, Score(*seen), Score(*held)) for axis, at, seen, held in record["history"]]
        variables, best = (
            [arrays[key] for key in arrays if key.startswith(group)] for group in ("variables/", "best/")
        )
        return State(start, history, variables, best, *(record[name] for name in _COUNTS))
