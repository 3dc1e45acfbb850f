"""A kernel's arguments. The code that writes a kernel and the code that calls it both go by these names."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Signature:
    """The machine code takes the arrays' addresses and then the integers, in the order given here."""

    arrays: Mapping[str, type]  # the element type of each
    integers: tuple[str, ...]

    def bind(self, arguments: Mapping[str, np.ndarray | int]) -> list[int]:
        """The arguments as the machine code takes them. Raises TypeError for a wrong name or type."""
        names = {*self.arrays, *self.integers}
        if arguments.keys() != names:
            missing, unknown = sorted(names - arguments.keys()), sorted(arguments.keys() - names)
            raise TypeError(f"wrong kernel arguments: missing {missing}, unknown {unknown}")
        words = []
        for name, element in self.arrays.items():
            array = arguments[name]
            if not isinstance(array, np.ndarray) or array.dtype != element:
                raise TypeError(f"{name} must be an array of {element.__name__}, not {_describe(array)}")
            words.append(array.ctypes.data)
        for name in self.integers:
            number = arguments[name]
            if not isinstance(number, int | np.integer):
                raise TypeError(f"{name} must be an integer, not {_describe(number)}")
            words.append(int(number))
        return words


def _describe(value: object) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
