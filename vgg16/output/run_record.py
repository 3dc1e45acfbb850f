"""The hidden files beside an output that say how it was made, so that it can be resumed."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from vgg16.errors import UsageError
from vgg16.files import PathLike, replacing

type States = dict[str, list[int] | None]  # each input's file_state, by its absolute path as it is written


def settings_file(output: PathLike) -> Path:
    return Path(output).with_name(f".{Path(output).name}.run")


def states_file(output: PathLike) -> Path:
    return Path(output).with_name(f".{Path(output).name}.files")


def save_settings(record: Path, settings: dict[str, Any]) -> None:
    with replacing(record) as partial:
        partial.write_text(json.dumps(settings))


def recorded_settings(record: Path, output: PathLike) -> dict[str, Any]:
    """Raises UsageError if the record is missing or damaged."""
    try:
        return dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"can't resume {output}: {record.name}, which says how it was made, is missing or damaged; "
            "restore it, or start again with `overwrite=True`"
        ) from error


def require_recorded_settings(record: Path, settings: dict[str, Any], output: PathLike) -> None:
    require_equal_settings(recorded_settings(record, output), settings, output)


def require_equal_settings(earlier: dict[str, Any], settings: dict[str, Any], output: PathLike) -> None:
    """Raises UsageError, naming the first of `settings` that had another value in the earlier run."""
    if earlier.get("top-k", 5) is None:  # version 0.2 recorded a Ray run's default that way
        earlier = earlier | {"top-k": 5}
    for name, value in json.loads(json.dumps(settings)).items():
        if earlier.get(name) != value:
            raise UsageError(
                f"can't resume {output}: it was made with other settings ({name}: {earlier.get(name)}, "
                f"now {value}); use the same ones, or start again with `overwrite=True`"
            )


def save_states(output: PathLike, states: Iterable[tuple[str, list[int] | None]]) -> None:
    with replacing(states_file(output)) as partial, open(partial, "w", encoding="ascii") as file:
        with suppress(OSError):  # it lists the same paths, so it is as private as the output
            os.chmod(partial, os.stat(output).st_mode)
        for path, state in states:
            file.write(json.dumps([path, state]) + "\n")


def recorded_states(output: PathLike) -> States:
    """Empty if there is no usable record, as with a file from version 0.2."""
    try:
        with open(states_file(output), "rb") as file:
            return dict(map(json.loads, file))
    except OSError, ValueError, TypeError:
        return {}
