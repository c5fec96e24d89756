# Point-to-point maps between poses or scans of like objects: FAUST, or any folder of ten such shapes or more.
recipe: correspondence
