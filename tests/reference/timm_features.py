"""Writes timm_features.json, which the weight mappings are tested against. Needs `pip install timm`."""

import json
from pathlib import Path

import numpy as np

MODELS = {  # With the side of their picture.
    "mobilenetv2_100.ra_in1k": 96,
    "efficientnet_lite0.ra_in1k": 96,
    "mobilenetv4_conv_small.e2400_r224_in1k": 96,
    "densenet121.ra_in1k": 96,
    "resnet50.a1_in1k": 96,
    "inception_v3.tv_in1k": 224,
}


def pattern(side):
    """A picture with no symmetry, so that a kernel turned the wrong way shows."""
    y, x, channel = np.indices((side, side, 3))
    waves = np.sin(x * x / 300 + y / 5 + channel) + np.cos(x * y / 170 - 2 * channel)
    return (128 + 50 * waves + 25 * ((x // 7 + y // 11) % 2)).astype(np.uint8)


if __name__ == "__main__":
    import timm
    import torch

    features = {}
    for name, side in MODELS.items():
        model = timm.create_model(name, pretrained=True).eval()
        x = (pattern(side) / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
        with torch.no_grad():
            maps = model.forward_features(torch.tensor(x, dtype=torch.float32).permute(2, 0, 1)[None])
        features[name] = maps.mean((2, 3))[0, ::8].double().numpy().round(5).tolist()
    Path(__file__).with_suffix(".json").write_text(json.dumps(features) + "\n")
