"""rocAL's `fn.readers`.

They also take the decoders' sharding keywords, because rocAL's integration guide passes them here.
"""

from typing import Any

from loaders.errors import LoaderError, check_choice
from loaders.rocal.graph import current_graph, raise_unsupported, reports_bad_arguments

_SOURCE_OPTION_BY_KEY = {
    "image/encoded": "image",
    "image/class/label": "label",
    "image/filename": "name",
}


class Encoded:
    """The placeholder that a reader gives for its images. Decoders find them by the graph."""


@reports_bad_arguments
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
    """Reads a folder of classes, or the files and labels in `file_list`.

    Gives placeholders for the images and the labels.
    """
    if file_filters:
        raise LoaderError("file_filters is not supported. Give a file_list.")
    current_graph().add_settings(
        reader="file",
        path=str(file_root),
        file_list=str(file_list),
        shard_id=shard_id,
        num_shards=num_shards,
        random_shuffle=random_shuffle,
    )
    _set_reader_defaults(stick_to_shard, pad_last_batch)
    return Encoded(), []


@reports_bad_arguments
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
    """Reads TFRecord files, and gives placeholders for their features by key."""
    if reader_type:
        raise LoaderError("reader_type must be 0, since detection is not supported.")
    current_graph().add_settings(
        reader="tfrecord",
        path=str(path),
        key_map=user_feature_key_map,
        shard_id=shard_id,
        num_shards=num_shards,
        random_shuffle=random_shuffle,
    )
    _set_reader_defaults(stick_to_shard, pad_last_batch)
    return dict(features or {}) | {"image/encoded": Encoded(), "image/class/label": []}


def _set_reader_defaults(stick_to_shard: bool | None, pad_last_batch: bool | None) -> None:
    """Records the settings of a reader that hold unless the decoder gives others."""
    given = {"stick_to_shard": stick_to_shard, "pad_last_batch": pad_last_batch}
    current_graph().reader_defaults = {
        name: value for name, value in given.items() if value is not None
    }


def source_options(key_map: dict[str, str]) -> dict[str, str]:
    """Translates a `user_feature_key_map` to the options of `open_source`."""
    for key in key_map:
        check_choice("A key of user_feature_key_map", key, _SOURCE_OPTION_BY_KEY)
    return {_SOURCE_OPTION_BY_KEY[usual]: own for usual, own in key_map.items() if own != usual}


def __getattr__(name: str) -> Any:
    raise_unsupported(f"fn.readers.{name}")
