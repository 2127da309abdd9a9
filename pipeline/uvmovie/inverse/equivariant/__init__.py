"""Equivariant Imaging (Chen, Tachella and Davies 2021, 2022): learning to invert from measurements alone."""
