# ShapeNetCore v1 or v2. Put taxonomy.json and all.csv anywhere in SOURCE for class names and the split.
pose: aligned
up: y
