"""An image model of DINOv2's kind that is quick, and needs no download."""

import torch
from transformers import Dinov2Config, Dinov2Model


def write_image_model(folder, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        config = Dinov2Config(hidden_size=384, num_hidden_layers=1, num_attention_heads=6, mlp_ratio=1)
        Dinov2Model(config).save_pretrained(folder)
    return folder
