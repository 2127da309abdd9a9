name: sgra-2017
credit: EHT Collaboration 2022 (ODC-PDDL-1.0)
calibration: uncalibrated
frames: 3 min
scattering: sgra
compact_flux: light curve
files:
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2022-D02-01/52640fe116ac20fd67c7d1937c2e09a0ef49caa3/uvfits/ER6_SGRA_2017_097_hi_hops_netcal-LMTcal_StokesI.uvfits
    sha256: 6f6e6fa5efe2c01cea74729f0b58fcfd77c1de56250a7c08741441819c3ff0fd
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2022-D02-01/52640fe116ac20fd67c7d1937c2e09a0ef49caa3/uvfits/ER6_SGRA_2017_097_lo_hops_netcal-LMTcal_StokesI.uvfits
    sha256: 762c5b294c9e15cf064fb980bb693eb6a1917fa11d4c7347d17655c99e6c044a
