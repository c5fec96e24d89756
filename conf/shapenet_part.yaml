# ShapeNet-Part. Its own files give the class names and the split.
pose: aligned
up: y
