"""The default weights: torchvision's retraining of VGG-16, pinned by revision and hash."""

import hashlib
from pathlib import Path

from vgg16 import cache
from vgg16.errors import WeightsError

REPOSITORY = "timm/vgg16.tv_in1k"
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
FILE = "model.safetensors"
SHA256 = "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"

_ADVICE = (
    f"on a connected machine, fetch https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}, "
    "and name that file with --weights or VGG16_WEIGHTS"
)


def default_weights_file(progress: bool = False) -> Path:
    return cache.entry(cache.root() / "download", SHA256, lambda folder: _fetch(folder, progress)) / FILE


def _fetch(folder: Path, progress: bool) -> None:
    import errno
    from contextlib import nullcontext

    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with nullcontext() if progress else disable_progress_bars():
            # No token: the file is public, and the user's credentials need not travel.
            hf_hub_download(REPOSITORY, FILE, revision=REVISION, local_dir=folder, token=False)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise WeightsError(f"can't download the default weights ({cause}); try again, or {_ADVICE}") from error
    with open(folder / FILE, "rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            raise WeightsError(f"the downloaded weights have the wrong SHA-256; try again, or {_ADVICE}")
