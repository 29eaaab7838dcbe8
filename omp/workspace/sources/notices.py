"""Saying a thing once. A file that another agent needs stays as it is, so a warning would come for ever."""

import os

from omp.base import paths, storage


def is_news(text: str) -> bool:
    """True the first time that it is asked about a text. `omp doctor` repeats all of them."""
    from hashlib import sha256

    try:
        folder = storage.make_private_dir(paths.cache_dir() / "notices")
        (folder / sha256(os.fsencode(text)).hexdigest()[:24]).touch(0o600, exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
