"""rocAL's `fn.decoders`. Images are decoded at their own size, so limits on size have no effect."""

from collections.abc import Sequence
from typing import Any

from loaders.errors import LoaderError, check_choice
from loaders.rocal import types
from loaders.rocal.graph import Images, current_graph, raise_unsupported, reports_bad_arguments

_POLICIES = (types.LAST_BATCH_FILL, types.LAST_BATCH_DROP, types.LAST_BATCH_PARTIAL)
"""The policies for the last batch, in the order of the numbers that also name them."""
_SIZE_POLICIES = (types.USER_GIVEN_SIZE_ORIG, types.MAX_SIZE_ORIG, types.MAX_SIZE)
_CROP_ATTEMPTS = 10


@reports_bad_arguments
def image(
    *inputs: Any,
    user_feature_key_map: dict[str, str] | None = None,
    path: Any = "",
    file_root: Any = "",
    index_path: Any = "",
    annotations_file: str = "",
    shard_id: int | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
    output_type: str = types.RGB,
    decoder_type: str = types.DECODER_TJPEG,
    device: str | None = None,
    decode_size_policy: str = types.USER_GIVEN_SIZE_ORIG,
    max_decoded_width: int = 1000,
    max_decoded_height: int = 1000,
    last_batch_policy: str | int = types.LAST_BATCH_FILL,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int = -1,
) -> Images:
    """Decodes the reader's images whole."""
    if annotations_file:
        raise LoaderError("annotations_file is not supported.")
    if shard_size != -1:
        raise LoaderError("shard_size is not supported.")
    policy = last_batch_policy
    if isinstance(policy, int) and 0 <= policy < len(_POLICIES):
        policy = _POLICIES[policy]
    check_choice("last_batch_policy", policy, _POLICIES)
    check_choice("output_type", output_type, (types.RGB, types.BGR, types.GRAY))
    check_choice("decode_size_policy", decode_size_policy, _SIZE_POLICIES)
    current_graph().add_settings(
        path=str(file_root or path),
        key_map=user_feature_key_map,
        shard_id=shard_id,
        num_shards=num_shards,
        random_shuffle=random_shuffle,
        output_type=output_type,
        decodes_on_gpu=device == "gpu",
        last_batch_policy=policy,
        pad_last_batch=pad_last_batch,
        stick_to_shard=stick_to_shard,
    )
    return Images()


def image_random_crop(
    *inputs: Any,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (0.8, 1.25),
    num_attempts: int = 10,
    **shared: Any,
) -> Images:
    """Decodes a random crop of each image. A `resize` must follow, to give it a size."""
    image(*inputs, **shared)
    if num_attempts < _CROP_ATTEMPTS:
        raise LoaderError(
            f"num_attempts={num_attempts} is not supported. A crop is always tried "
            f"{_CROP_ATTEMPTS} times."
        )
    return Images(random_crop=(random_area, random_aspect_ratio))


def image_slice(
    *inputs: Any, random_aspect_ratio: Sequence[float] = (0.75, 1.33333), **shared: Any
) -> Images:
    """Decodes a random crop of each image, as rocAL does in spite of the name."""
    if len(inputs) > 1:
        raise LoaderError("image_slice crops at random, and takes no coordinates.")
    return image_random_crop(*inputs, random_aspect_ratio=random_aspect_ratio, **shared)


def __getattr__(name: str) -> Any:
    raise_unsupported(f"fn.decoders.{name}")
