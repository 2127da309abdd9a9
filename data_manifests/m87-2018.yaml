name: m87-2018
credit: EHT Collaboration 2024 (ODC-PDDL-1.0)
calibration: uncalibrated
files:
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b1_hops_netcal_10s_StokesI.uvfits
    sha256: 50917838a075c98b800da71f5b604c75e50c7d97c11a4da73afa261f67432e32
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b2_hops_netcal_10s_StokesI.uvfits
    sha256: 8441ac42c9600302ee34719c334b837712da78ef1962d33bcf7d316416a23d23
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b3_hops_netcal_10s_StokesI.uvfits
    sha256: 97e14f6f53bf7101acea7a107452a8f587b49ddccbd788d06f3b44dbdf5f694a
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2024-D01-01/fda41da417419fd9b54505ea3fa70a8cf6fb60ec/uvfits/L2V1_M87_2018_111_b4_hops_netcal_10s_StokesI.uvfits
    sha256: 630a679d1c75cc85c4849da61d20a7422aa0530bb1b8e3ee3b599ed7ef2bffab
