"""The external programs: their versions, installation, images and environments."""
