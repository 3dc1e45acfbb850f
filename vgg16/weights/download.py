"""The default weights: torchvision's retraining of VGG-16, pinned by revision and hash."""

import hashlib
import shutil
from pathlib import Path

from vgg16 import cache
from vgg16.errors import WeightsError

REPOSITORY = "timm/vgg16.tv_in1k"
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
FILE = "model.safetensors"
SHA256 = "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"

_ADVICE = (
    f"on a connected machine, fetch https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}, "
    "and name that file with `weights` or VGG16_WEIGHTS"
)


def default_weights_file(progress: bool = False) -> Path:
    """The published file, from the user's Hugging Face cache if it is there, and else downloaded into ours.

    Raises WeightsError if it can't be downloaded.
    """
    folder = cache.root() / "download"
    if not cache.is_whole(folder, SHA256):
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION)
        if isinstance(found, str) and _is_the_pinned_file(Path(found)):
            return Path(found)
    return cache.entry(folder, SHA256, lambda into: _fetch(into, progress), thorough=True) / FILE


def discard_download() -> None:
    """Once it has been converted, our copy of the published file would only double the cache's float weights."""
    shutil.rmtree(cache.root() / "download", ignore_errors=True)


def _fetch(folder: Path, progress: bool) -> None:
    import errno
    from contextlib import nullcontext

    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with nullcontext() if progress else disable_progress_bars():
            # No token: the file is public, and the user's credentials need not travel.
            # Forced, or the client would copy a damaged file from its own cache.
            hf_hub_download(REPOSITORY, FILE, revision=REVISION, local_dir=folder, token=False, force_download=True)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise WeightsError(f"can't download the default weights ({cause}); try again, or {_ADVICE}") from error
    if not _is_the_pinned_file(folder / FILE):
        raise WeightsError(f"the downloaded weights have the wrong SHA-256; try again, or {_ADVICE}")


def _is_the_pinned_file(file: Path) -> bool:
    try:
        with open(file, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == SHA256
    except OSError:
        return False
