"""Fine-tunes a trained encoder with three labelled shapes a class, and classifies the others.

usage: python examples/fine_tune.py RUN SHAPES

SHAPES holds a folder of files for each class.
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import pipeline

LABELLED, STEPS, POINTS = 3, 30, 256

model = pipeline.load_model(sys.argv[1])
classes = [sorted(folder.iterdir()) for folder in sorted(Path(sys.argv[2]).iterdir()) if folder.is_dir()]
clouds = model.clouds([file for files in classes for file in files])  # (shapes, points, 6)
labels = torch.tensor([label for label, files in enumerate(classes) for _ in files])
is_labelled = torch.tensor([number < LABELLED for files in classes for number in range(len(files))])

torch.manual_seed(0)
encoder = model.encoder()  # It stays in eval mode, since so few shapes would spoil its batch norms.
head = nn.Sequential(nn.BatchNorm1d(encoder.width, momentum=None), nn.Linear(encoder.width, len(classes)))
optimizer = torch.optim.AdamW([{"params": encoder.parameters(), "lr": 1e-5}, {"params": head.parameters()}])
for _ in range(STEPS):
    some_points = torch.randperm(clouds.shape[1])[:POINTS]
    loss = F.cross_entropy(head(encoder(clouds[is_labelled][:, some_points])), labels[is_labelled])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

with torch.no_grad():
    others = clouds[~is_labelled, :POINTS].split(64)
    predicted = torch.cat([head.eval()(encoder(part)).argmax(1) for part in others])
print(f"Accuracy on {len(predicted)} other shapes: {(predicted == labels[~is_labelled]).float().mean():.3f}")
