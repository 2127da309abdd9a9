"""What an instrument does to an image. Tensors in, tensors out: no files, no fitting.

Import from the submodules: `grid` and `scattering` need numpy alone, the others need torch.
"""
