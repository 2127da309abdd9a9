name: m87-2017-2018
credit: EHT Collaboration 2019 and 2024 (ODC-PDDL-1.0)
calibration: uncalibrated
station_names: {AX: AP, MG: AZ, MM: JC, SW: SM}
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
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b1_hops_netcal_10s_StokesI.uvfits
    sha256: 50917838a075c98b800da71f5b604c75e50c7d97c11a4da73afa261f67432e32
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b2_hops_netcal_10s_StokesI.uvfits
    sha256: 8441ac42c9600302ee34719c334b837712da78ef1962d33bcf7d316416a23d23
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b3_hops_netcal_10s_StokesI.uvfits
    sha256: 97e14f6f53bf7101acea7a107452a8f587b49ddccbd788d06f3b44dbdf5f694a
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b4_hops_netcal_10s_StokesI.uvfits
    sha256: 630a679d1c75cc85c4849da61d20a7422aa0530bb1b8e3ee3b599ed7ef2bffab
