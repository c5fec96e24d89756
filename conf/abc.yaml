# ABC chunks of OBJ, STL or STEP, as .7z files or unpacked. OBJ and STEP are in millimetres;
# add units=m for the STL chunks.
labels: none
split: none
read_seconds: 900  # A few STEP assemblies take minutes to tessellate.
