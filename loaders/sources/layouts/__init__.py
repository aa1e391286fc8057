"""One module for each layout in which datasets are published, with their labels in other files.

They are imported and registered as those of `formats/` are, and work inside archives too.
"""
