# modelnet40_ply_hdf5_2048, in which y is up.
pose: upright
up: y
meshes: false  # The shards hold every point already.
