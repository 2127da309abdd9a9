# From a checkout: micromamba create -f environment.yml
name: uvmovie
channels: [conda-forge]
dependencies:
  - python=3.14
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
      - .
