"""The peers' networks on grids, in PyTorch. Each maps (batch, channels, *grid) to the same form.

They are neuraloperator's FNO, the same on a coarser grid, a residual U-Net, and the ConvNeXt U-Net
of The Well.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Shape(NamedTuple):
    inputs: int
    outputs: int
    grid: tuple[int, ...]
    periodic: bool


def network(settings: dict, shape: Shape) -> nn.Module:
    kinds = {"FNO": _fno, "coarse FNO": _Coarse, "U-Net": _u_net, "ConvNeXt U-Net": _convnext}
    return kinds[settings.get("kind", "FNO")](settings, shape)


def _fno(settings: dict, shape: Shape) -> nn.Module:
    from neuralop.models import FNO

    return FNO(
        (settings["modes"],) * len(shape.grid),
        *(shape.inputs, shape.outputs, settings["width"]),
        domain_padding=None if shape.periodic else settings.get("padding", 0.125),
        use_channel_mlp=settings.get("mlp", True),
    )


class _Coarse(nn.Module):
    """An FNO on cell averages, `stride` points to a cell, whose result is interpolated."""

    def __init__(self, settings: dict, shape: Shape) -> None:
        super().__init__()
        self.fno, self.stride, self.shape = _fno(settings, shape), settings["stride"], shape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        grid, stride = self.shape.grid, self.stride
        is_curve, margin = len(grid) == 1, 2 * self.shape.periodic
        y = self.fno((functional.avg_pool1d if is_curve else functional.avg_pool2d)(x, stride))
        y = functional.pad(y, [margin] * 2 * len(grid), "circular")
        y = functional.interpolate(y, scale_factor=stride, mode="linear" if is_curve else "bicubic")
        return y[..., *(slice(margin * stride, margin * stride + size) for size in grid)]


class _WithPlaces(nn.Module):
    """Convolutions that also receive each coordinate, or on a torus its sine and cosine."""

    def __init__(self, layers: nn.Module, shape: Shape) -> None:
        super().__init__()
        axes = [torch.arange(size) / size for size in shape.grid]
        places = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        circle = [(2 * torch.pi * places).sin(), (2 * torch.pi * places).cos()]
        self.register_buffer("places", (torch.cat(circle) if shape.periodic else places)[None])
        self.form = torch.channels_last if len(axes) == 2 else torch.contiguous_format
        self.layers = layers.to(memory_format=self.form)

    @staticmethod
    def inputs(shape: Shape) -> int:
        return shape.inputs + len(shape.grid) * (1 + shape.periodic)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.cat([x, self.places.expand(len(x), *self.places.shape[1:])], dim=1)
        return self.layers(x.contiguous(memory_format=self.form))


def _convolution(inputs: int, outputs: int, shape: Shape) -> nn.Module:
    kind = nn.Conv1d if len(shape.grid) == 1 else nn.Conv2d
    padding = "circular" if shape.periodic else "zeros"
    return kind(inputs, outputs, 3, padding=1, padding_mode=padding)


class _Block(nn.Module):
    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        first, second = (_convolution(width, width, shape) for _ in range(2))
        self.layers = nn.Sequential(nn.GELU(), first, nn.GELU(), second)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return h + self.layers(h)


class _Level(nn.Module):
    """A block before the coarser levels, and one after them."""

    def __init__(self, width: int, coarser: int, shape: Shape) -> None:
        super().__init__()
        self.before, self.after = _Block(width, shape), _Block(width, shape)
        self.below = None
        if coarser:
            is_curve = len(shape.grid) == 1
            down = nn.Conv1d if is_curve else nn.Conv2d
            up = nn.ConvTranspose1d if is_curve else nn.ConvTranspose2d
            self.below = nn.Sequential(
                down(width, 2 * width, 2, stride=2),
                _Level(2 * width, coarser - 1, shape),
                up(2 * width, width, 2, stride=2),
            )

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        h = self.before(h)
        return self.after(h if self.below is None else h + self.below(h))


def _u_net(settings: dict, shape: Shape) -> nn.Module:
    width = settings["width"]
    layers = nn.Sequential(
        _convolution(_WithPlaces.inputs(shape), width, shape),
        _Level(width, settings["levels"] - 1, shape),
        nn.GELU(),
        _convolution(width, shape.outputs, shape),
    )
    return _WithPlaces(layers, shape)


def _convnext(settings: dict, shape: Shape) -> nn.Module:
    """On a torus its convolutions wrap around, which The Well's own do not."""
    from the_well.benchmark.models import UNetConvNext

    layers = UNetConvNext(
        *(_WithPlaces.inputs(shape), shape.outputs, len(shape.grid), shape.grid),
        stages=settings["levels"] - 1,
        init_features=settings["width"],
    )
    for layer in layers.modules():
        if shape.periodic and isinstance(layer, nn.Conv1d | nn.Conv2d) and any(layer.padding):
            layer.padding_mode = "circular"
    return _WithPlaces(layers, shape)
