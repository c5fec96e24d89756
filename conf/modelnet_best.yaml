# MoNet, on a long schedule. For ModelNet10, whose headings agree, add pose=aligned.
encoder: monet
epochs: 30
pose: upright
up: z
