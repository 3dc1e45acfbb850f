"""Explaining a score that is no better than guessing."""

from collections import Counter

_LEAST_IMAGES = 5
# Neighbouring ImageNet classes look alike, so indices that are one out still score a little.
_MARGIN = 0.05


def chance_hint(pairs: Counter[tuple[int, int]], classes: int, were_indices: bool) -> str | None:
    """The likely cause, or None if the score is above chance. `pairs` counts each (truth, answer)."""
    images, chance = pairs.total(), 1 / classes

    def top1(shift: int) -> float:
        return sum(times for (truth, answer), times in pairs.items() if truth + shift == answer) / images

    if images < _LEAST_IMAGES or top1(0) > chance + _MARGIN:
        return None
    if not were_indices:
        return "The score is at chance. Check that the labels belong to these photos, and the weights to these classes."
    start = "The score is at chance, so the class indices probably follow another numbering."
    shift = max(-1, 1, key=top1)
    if top1(shift) >= (1 + chance) / 2 or top1(shift) >= 4 * (chance + _MARGIN):
        cause = "They seem to count from 1: subtracting" if shift < 0 else "They seem to be one too low: adding"
        return f"{start} {cause} 1 gives top-1 {top1(shift):.2%}."
    example = ", such as the ImageNet devkit's" if classes == 1000 else ""
    return f"{start} A shift by one doesn't fix it, so the order may differ{example}; give ids or names instead."
