"""fn.readers. The guide's own spelling gives them the decoders' sharding keywords too."""

from typing import Any

from loaders.errors import LoaderError, check_choice
from loaders.rocal.graph import current, strict, unsupported

_KEYS = {"image/encoded": "image", "image/class/label": "label", "image/filename": "name"}


class Encoded:
    """What a reader gives. Decoders take their images from the pipeline's reader."""


@strict
def file(
    file_root: Any = "",
    file_filters: Any = None,
    file_list: Any = "",
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    shard_id: int | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
) -> tuple[Encoded, list[Any]]:
    if file_filters:
        raise LoaderError("file_filters is not supported. Give a file_list.")
    current().note(
        reader="file",
        path=str(file_root),
        file_list=str(file_list),
        shard_id=shard_id,
        num_shards=num_shards,
        random_shuffle=random_shuffle,
    )
    current().settings["reader_defaults"] = {
        "stick_to_shard": stick_to_shard,
        "pad_last_batch": pad_last_batch,
    }
    return Encoded(), []


@strict
def tfrecord(
    path: Any,
    user_feature_key_map: dict[str, str] | None = None,
    features: dict[str, Any] | None = None,
    reader_type: int = 0,
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    index_path: Any = "",
    shard_id: int | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
) -> dict[str, Any]:
    if reader_type:
        raise LoaderError("reader_type must be 0. Detection is not supported.")
    current().note(
        reader="tfrecord",
        path=str(path),
        key_map=user_feature_key_map,
        shard_id=shard_id,
        num_shards=num_shards,
        random_shuffle=random_shuffle,
    )
    current().settings["reader_defaults"] = {
        "stick_to_shard": stick_to_shard,
        "pad_last_batch": pad_last_batch,
    }
    return dict(features or {}) | {"image/encoded": Encoded(), "image/class/label": []}


def source_options(key_map: dict[str, str]) -> dict[str, str]:
    for key in key_map:
        check_choice("A key of user_feature_key_map", key, _KEYS)
    return {_KEYS[usual]: own for usual, own in key_map.items() if own != usual}


def __getattr__(name: str) -> Any:
    unsupported(f"fn.readers.{name}")
