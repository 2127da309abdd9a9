name: m87-2017-pol
credit: EHT Collaboration 2023 (ODC-PDDL-1.0)
calibration: uncalibrated
stokes: IQU
feed_rotation: removed
files:
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2023-D01-01/b71399714fdfe13579c741075d757b4ce65fd3d1/casa_data/April05/SR2_M87_2017_095_hi_casa_EVPA_rotation%2Bdcal%2Bampscale%2Bnetcal%2B10s-avg%2BRLgain-amp.uvfits
    sha256: bb3c00e4beb6005f46ef76973483ebed7fbae3eca9afc3375fc84ea9b9fd5022
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2023-D01-01/b71399714fdfe13579c741075d757b4ce65fd3d1/casa_data/April05/SR2_M87_2017_095_lo_casa_EVPA_rotation%2Bdcal%2Bampscale%2Bnetcal%2B10s-avg%2BRLgain-amp.uvfits
    sha256: 1a20613ca6d5b4a1fa1938932066132ec3e99d09a99addafc4ba94a14e4b60e6
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2023-D01-01/b71399714fdfe13579c741075d757b4ce65fd3d1/casa_data/April11/SR2_M87_2017_101_hi_casa_EVPA_rotation%2Bdcal%2Bampscale%2Bnetcal%2B10s-avg%2BRLgain-amp.uvfits
    sha256: 7bc1d6e32a20b50464ef6e065e6a4930ee54fb553b6c123805dc62827c5efc3a
  - url: https://raw.githubusercontent.com/eventhorizontelescope/2023-D01-01/b71399714fdfe13579c741075d757b4ce65fd3d1/casa_data/April11/SR2_M87_2017_101_lo_casa_EVPA_rotation%2Bdcal%2Bampscale%2Bnetcal%2B10s-avg%2BRLgain-amp.uvfits
    sha256: 66d484195999d98e5bd6bd76495914c69f4b7e9783c539d641144eff36c94f9b
