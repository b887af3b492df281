"""Downloads a data set's Parquet shards from the Hugging Face hub."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mudabench.core.errors import MudabenchError

_SUFFIX = ".parquet"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TIMEOUT_SECONDS = 30


def download_from_hub(repository: str, revision: str, folder: Path) -> None:
    """Download a repository's Parquet shards into `folder`, and check each against the hub's checksum.

    A shard appears only when it is whole, and a second call with the same folder fetches only those that are missing.
    Any other Parquet file in the folder is removed.
    """
    from huggingface_hub import HfApi  # slow to import

    hub = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
    address = f"{hub.endpoint}/datasets/{repository} at {revision}"
    # This does not use snapshot_download, which returns a half-filled folder as it is if the hub cannot be reached.
    with _explaining_failures(address, folder):
        listing = hub.dataset_info(repository, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS)
    shards = [file for file in listing.siblings or () if file.rfilename.endswith(_SUFFIX)]
    if not shards:
        raise MudabenchError(f"{address} holds no Parquet files.")
    for shard in shards:
        name = f"{shard.rfilename} of {address}"
        with _explaining_failures(name, folder):
            hub.hf_hub_download(repository, shard.rfilename, repo_type="dataset", revision=revision, local_dir=folder)
        file = folder / shard.rfilename
        if shard.lfs and _sha256(file) != shard.lfs.sha256:
            file.unlink()
            raise MudabenchError(f"{name} does not have the checksum that the hub lists. Repeat the command.")
    # An unfinished download of another revision may have left shards, which would be read as more samples.
    for stale in set(folder.rglob(f"*{_SUFFIX}")) - {folder / shard.rfilename for shard in shards}:
        stale.unlink()
    shutil.rmtree(folder / ".cache", ignore_errors=True)  # the library's notes on what it has fetched


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def _explaining_failures(name: str, folder: Path) -> Iterator[None]:
    """Turn a failure to download `name` into an error that gives the cause."""
    try:
        yield
    except Exception as error:  # the errors are those of an HTTP client, which changes with the library's version
        raise MudabenchError(f"{name} could not be downloaded: {_cause(error, folder)}") from error


def _cause(error: Exception, folder: Path) -> str:
    """Return why a download failed, and what to do about it."""
    from huggingface_hub import errors

    # The library's native downloader reports a full disk only in words.
    if getattr(error, "errno", None) in _NO_ROOM or os.strerror(errno.ENOSPC) in str(error):
        return f"the disk that holds {folder} is full. Make room there, and repeat the command."
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on that page, and set HF_TOKEN."
    if isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
        return "the hub does not have it, or it is private."
    # This one says only that the file is not in the library's cache, and its cause says why it was not fetched.
    reason = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
    detail = " ".join(str(reason or error).split()).rstrip(".") or type(error).__name__
    return f"{detail}. Repeat the command to go on; the shards that arrived are kept."
