# ModelNet10 and ModelNet40 meshes. For ModelNet10, whose headings agree, pose=aligned scores higher.
pose: upright
up: z
