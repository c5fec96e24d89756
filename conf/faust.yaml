# FAUST. Give the training/ folder as SOURCE: its registrations are read, labelled by person.
units: m
pose: upright
up: y
