"""Pretrained weights from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import constants

from sonolex.errors import InputError

FILE = "model.safetensors"


def cached_file(repository: str, revision: str | None) -> Path | None:
    if revision:  # the cache's documented layout spares `describe` the import of the hub's client
        file = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", revision, FILE)
        return file if file.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    return Path(found) if isinstance(found := try_to_load_from_cache(repository, FILE), str) else None


def hub_file(repository: str, revision: str | None, advice: str = "") -> Path:
    """The weights at a commit, or else on the main branch. Once they are cached, no connection is made."""
    if file := cached_file(repository, revision):
        return file
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, FILE, revision=revision))
    except Exception as error:  # the hub and its HTTP client raise many types
        cause = str(error.__cause__ or error).partition("\n")[0]
        message = f"The weights {repository} are not cached and could not be fetched: {cause}\n{advice}"
        raise InputError(message.strip()) from error
