"""fn.decoders. Images are decoded at their own size, so the limits on size have nothing to do."""

from collections.abc import Sequence
from typing import Any

from loaders.errors import LoaderError, check_choice
from loaders.rocal import types
from loaders.rocal.graph import Images, current, strict, unsupported

_POLICIES = (types.LAST_BATCH_FILL, types.LAST_BATCH_DROP, types.LAST_BATCH_PARTIAL)


@strict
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
    if annotations_file or shard_size != -1:
        raise LoaderError(
            f"{'annotations_file' if annotations_file else 'shard_size'} is not supported."
        )
    policy = (
        _POLICIES[last_batch_policy]
        if last_batch_policy in (0, 1, 2) and isinstance(last_batch_policy, int)
        else last_batch_policy
    )
    check_choice("last_batch_policy", policy, _POLICIES)
    check_choice("output_type", output_type, (types.RGB, types.BGR, types.GRAY))
    check_choice(
        "decode_size_policy",
        decode_size_policy,
        (types.USER_GIVEN_SIZE_ORIG, types.MAX_SIZE_ORIG, types.MAX_SIZE),
    )
    current().note(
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
    image(*inputs, **shared)
    if num_attempts < 10:
        raise LoaderError(
            f"num_attempts={num_attempts} is not supported. A crop is tried 10 times."
        )
    return Images(random_crop=(random_area, random_aspect_ratio))


def image_slice(
    *inputs: Any, random_aspect_ratio: Sequence[float] = (0.75, 1.33333), **shared: Any
) -> Images:
    """A random crop, whatever its name says."""
    if len(inputs) > 1:
        raise LoaderError("image_slice crops at random, and takes no coordinates.")
    return image_random_crop(*inputs, random_aspect_ratio=random_aspect_ratio, **shared)


def __getattr__(name: str) -> Any:
    unsupported(f"fn.decoders.{name}")
