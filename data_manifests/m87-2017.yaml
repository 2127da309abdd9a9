name: m87-2017
credit: EHT Collaboration 2019 (ODC-PDDL-1.0)
calibration: uncalibrated
compact_flux: 0.6 Jy
systematic_noise: 0.02
image: {fov: 128 uas, pixels: 64}
files:
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_095_hi_hops_netcal_StokesI.uvfits
    sha256: a11a874bdbf205089192b5270abc5894ad85e4ab54f0f677e3280c5639ea3e0d
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_095_lo_hops_netcal_StokesI.uvfits
    sha256: 97492ee1146b05e12b1783e6c9a8253a0f50d789835286ffcc3ed5d248d51a8e
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_096_hi_hops_netcal_StokesI.uvfits
    sha256: 5bc42247ccd01b58460d95e8c17f91e337c79ffe99a0718aacf0a91c77ad24ec
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_096_lo_hops_netcal_StokesI.uvfits
    sha256: f3394b2c272ba92980c21e3522987344f9175a78c333648a36458c917216c365
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_100_hi_hops_netcal_StokesI.uvfits
    sha256: 76104537313cd6879c497901f313bad667f4608c48df961e67ac5615d84b2c00
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_100_lo_hops_netcal_StokesI.uvfits
    sha256: ee90ca5aec0bd8ed27f5ea13c941ae3f24c188d5c8a9aa87ab4b5606f57334be
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_101_hi_hops_netcal_StokesI.uvfits
    sha256: 618c3019f60e88268980267a9db68f638b379a85842d83c06003d28550d191f5
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/27ae76aacb9067a83388395c3826012b97aac371/uvfits/SR1_M87_2017_101_lo_hops_netcal_StokesI.uvfits
    sha256: 697af2bb3bbf732115108ffefacd3e59e307f38fe685c3c4579146b0bd661298
