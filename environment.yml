# From a checkout: micromamba create -f environment.yml
name: uvmovie
channels: [conda-forge]
dependencies:
  - python=3.11
  - astropy-base
  - dask
  - h5py
  - jinja2
  - matplotlib-base
  - numpy
  - pip
  - pooch
  - pydantic
  - pyyaml
  - scipy
  - typer
  - pip:
      - torch==2.13.0
      - ehtim
      - snakemake
      - .
