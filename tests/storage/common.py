from loaders import Loader
from tests.support import AUGMENT

EVERYTHING = ["image", "label", "source_name", "source_position"]


def epoch(data, **options):
    """As plain values, which compare with ==. It makes no request for a later epoch."""
    loader = Loader(
        data, 16, **{"transforms": AUGMENT, "fields": EVERYTHING} | options, head_start=False
    )
    return [[v if isinstance(v, list) else v.numpy().tobytes() for v in batch] for batch in loader]


def contents(folder):
    return {file.name: file.read_bytes() for file in sorted(folder.iterdir())}
