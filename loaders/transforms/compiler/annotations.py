"""Planning a mask or boxes, which must move exactly as their image does."""

from collections.abc import Callable

from loaders import fields
from loaders.errors import LoaderError
from loaders.transforms.base import Transform
from loaders.transforms.compiler.plan import OutputLayout, Plan, Size
from loaders.transforms.compiler.views import NumberedTransforms
from loaders.transforms.forms import PREVIOUS
from loaders.transforms.function import Function, name_of


def plan_annotation(
    *,
    name: str,
    field: fields.Annotation,
    image: fields.Image,
    transforms: NumberedTransforms,
    example_size: Callable[[], Size],
    layout: OutputLayout,
) -> Plan:
    """Plans those of the image's transforms that move pixels, or refuses one that it cannot."""

    def plan_of(part: NumberedTransforms) -> Plan:
        return Plan(part, field, example_size, layout=layout, image_channels=image.channels)

    followed = [(stream, t) for stream, t in transforms if _must_follow(t, name, field)]
    size = example_size()
    # Sizes are compared after each function, since a later resize would hide a difference.
    for index, (stream, transform) in enumerate(transforms):
        if isinstance(transform, Function) and not _passes_its_result_on(transforms, index):
            followed_so_far = [pair for pair in followed if pair[0] <= stream]
            own_size = plan_of(followed_so_far).output_size(*size)
            image_plan = Plan(transforms[: index + 1], image, example_size)
            if image_plan.output_shape(*size).shape[-2:] != own_size:
                raise LoaderError(
                    f"The field {name!r} cannot follow {transform.label}, which changes the "
                    "image's size."
                )
    return plan_of(followed)


def _must_follow(transform: Transform, name: str, field: fields.Annotation) -> bool:
    """Whether the transform moves pixels. It is an error if it cannot move this field too."""
    if not transform.moves_pixels:
        return False
    if not isinstance(field, transform.followed_by):
        raise LoaderError(
            f"The field {name!r} cannot follow {name_of(transform)}, which may move pixels."
        )
    return True


def _passes_its_result_on(transforms: NumberedTransforms, index: int) -> bool:
    """Whether the next transform takes this one's result as it is, which need not be an image."""
    if index + 1 == len(transforms):
        return False
    _, following = transforms[index + 1]
    return isinstance(following, Function) and following.takes == PREVIOUS
