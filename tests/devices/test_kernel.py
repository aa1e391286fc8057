"""The resampling on the device, against F.interpolate(antialias=True)."""

import importlib.util
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from loaders import LoaderWarning
from loaders.devices import resampling
from tests.devices.conftest import NEEDS_GPU
from tests.support import ROOT, run_python

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")
HEIGHT, WIDTH = 12, 17
# The image's size, the crop's top, left, height and width, and whether it is flipped.
CASES = [
    ((30, 41), (3, 5, 20, 33), False),
    ((30, 41), (0, 0, 30, 41), True),
    ((9, 6), (2, 1, 5, 4), True),
    ((1, 1), (0, 0, 1, 1), False),
    ((90, 8), (0, 0, 90, 8), False),
    ((12, 17), (0, 0, 12, 17), False),
]


def check(resample, where="cpu", dtypes=(torch.uint8, torch.float32, torch.float16)):
    generator = torch.Generator().manual_seed(0)
    for channels, dtype, layout in zip(
        (3, 1, 3, 3), dtypes, [torch.channels_last, torch.contiguous_format] * 2, strict=False
    ):
        images, layouts, axes, wanted = [], [], [], []
        for n, (size, (top, left, height, width), flips) in enumerate(CASES):
            image = torch.randint(
                256, (*size, channels), dtype=torch.uint8, generator=generator
            ).permute(2, 0, 1)
            image = image.contiguous() if n % 2 else image
            layouts.append((sum(map(len, images)), *image.stride()))
            images.append(image.as_strided((image.numel(),), (1,)))
            across = (left + width, -width / WIDTH) if flips else (left, width / WIDTH)
            axes.append([[top, height / HEIGHT, top, top + height], [*across, left, left + width]])
            crop = image[None, :, top : top + height, left : left + width].float()
            resized = F.interpolate(crop, (HEIGHT, WIDTH), mode="bilinear", antialias=True)
            wanted.append(resized.flip(3) if flips else resized)
        affine = torch.tensor(
            [[1, 1, 1], [0, 0, 0]] if dtype == torch.uint8 else [[0.5, 0.25, 1], [-3, 0, 9]]
        )
        affine = affine[:, :channels].float().contiguous()
        out = torch.empty(
            (len(CASES), channels, HEIGHT, WIDTH), dtype=dtype, device=where, memory_format=layout
        )
        pixels = torch.cat(images).to(where)
        resample(
            pixels,
            np.array(layouts),
            np.array(axes),
            affine.to(where),
            out,
            lambda tensor: tensor.to(where),
        )
        levels = (out.cpu().float() - affine[1, :, None, None]) / affine[0, :, None, None]
        assert (levels - torch.cat(wanted)).abs().max() < (1.6 if dtype == torch.bfloat16 else 0.51)


def test_plain_torch():
    check(resampling.with_torch)


@pytest.mark.slow
@needs_triton
def test_the_kernel_in_tritons_interpreter():
    code = """
        import torch
        from loaders.devices import resampling
        from tests.devices.test_kernel import check
        check(resampling.with_triton)
        assert resampling.best_resampler(torch.device("cpu")) is resampling.with_triton
    """
    result = run_python(code, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "1"})
    assert result.returncode == 0, result.stderr


@needs_triton
@pytest.mark.parametrize("out", ["u8", "bf16"])
def test_the_kernel_compiles_for_sm_90(tmp_path, monkeypatch, out):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    import triton
    from triton.backends.compiler import GPUTarget

    from loaders.devices.triton_kernel import BLOCK, resample_kernel

    types = ["*u8", "*i64", "*fp32", "*fp32", f"*{out}", *["i32"] * 5, "constexpr", "constexpr"]
    signature = dict(zip(resample_kernel.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(resample_kernel, signature, {"channels": 3, "block": BLOCK})
    assert (
        triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"].startswith(b"\x7fELF")
    )


def test_where_triton_fails_torch_takes_over_with_a_warning():
    with pytest.warns(LoaderWarning, match="plain torch"):
        assert resampling.best_resampler.__wrapped__(torch.device("cpu")) is resampling.with_torch


@pytest.mark.parametrize("where", [pytest.param("cuda", marks=NEEDS_GPU)])
def test_the_kernel_on_a_gpu(where):
    check(
        resampling.with_triton, where, (torch.uint8, torch.float32, torch.float16, torch.bfloat16)
    )
