"""A residual U-Net on a periodic square, in PyTorch."""

import torch
from torch import nn


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="circular")


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [nn.GELU(), _convolution(width, width), nn.GELU(), _convolution(width, width)]
        self.layers = nn.Sequential(*layers)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return h + self.layers(h)


class _Level(nn.Module):
    """A block before the coarser levels, and one after them."""

    def __init__(self, width: int, coarser: int) -> None:
        super().__init__()
        self.before, self.after = _Block(width), _Block(width)
        self.below = None
        if coarser:
            self.below = nn.Sequential(
                nn.Conv2d(width, 2 * width, 2, stride=2),
                _Level(2 * width, coarser - 1),
                nn.ConvTranspose2d(2 * width, width, 2, stride=2),
            )

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        h = self.before(h)
        return self.after(h if self.below is None else h + self.below(h))


class UNet(nn.Module):
    """It also receives the sine and cosine of each coordinate, as uapjax's network does."""

    def __init__(self, inputs: int, width: int, levels: int, size: int) -> None:
        super().__init__()
        angles = torch.stack(
            torch.meshgrid(*[torch.arange(size) * 2 * torch.pi / size] * 2, indexing="ij")
        )
        self.register_buffer("places", torch.cat([angles.sin(), angles.cos()])[None])
        body = _Level(width, levels - 1)
        self.layers = nn.Sequential(
            _convolution(inputs + 4, width), body, nn.GELU(), _convolution(width, 1)
        )
        self.layers.to(memory_format=torch.channels_last)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.cat([x, self.places.expand(len(x), -1, -1, -1)], dim=1)
        return self.layers(x.contiguous(memory_format=torch.channels_last))
