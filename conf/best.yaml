# The best descriptors: PointNet, joined to pictures and faces, and taught by them too.
# It needs the extra `views`, and downloads facebook/dinov2-small once.
pictures: 1
faces: 1.2
