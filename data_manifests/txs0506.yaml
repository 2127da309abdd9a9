name: txs0506
credit: MOJAVE (Lister et al. 2018), by way of VCAT
redshift: 0.3365
calibration: uncalibrated
files:
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/1cafa23af90c0fcaddd5e61e74dda656ac10d150/graph_generator_fe/ExampleData/0506%2B056_MOJAVE/0506%2B056.u.2009_01_07.uvf
    sha256: 5fa5d57d0583d932d92c156d0c7a56ee156b8d12852c5ff4d881573842f284f4
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/1cafa23af90c0fcaddd5e61e74dda656ac10d150/graph_generator_fe/ExampleData/0506%2B056_MOJAVE/0506%2B056.u.2009_06_03.uvf
    sha256: feac9d7df4b11e1bd18fc9f08fdfba84d02e765830cd550a7c00494771913d16
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/ca09419eea50c5b776f21b0ec06990f4fd249418/dataset_example/0506%2B056_kinematic/0506%2B056.u.2010_07_12.uvf
    sha256: 5ebff862e730b25e8c2fb466031c92f8cdc8f8b62bc97d4a71fa46d3ea858848
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/ca09419eea50c5b776f21b0ec06990f4fd249418/dataset_example/0506%2B056_kinematic/0506%2B056.u.2010_11_13.uvf
    sha256: 2214a7180fc83c3259e0850098dbe384a6b633f5c244f74e9a0ed1aa862f6dae
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/ca09419eea50c5b776f21b0ec06990f4fd249418/dataset_example/0506%2B056_kinematic/0506%2B056.u.2011_02_27.uvf
    sha256: f3decc07715b9451bf304784251a5a269d9a6b3d24ffd950efa5c8b1f4ca60ef
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/ca09419eea50c5b776f21b0ec06990f4fd249418/dataset_example/0506%2B056_kinematic/0506%2B056.u.2012_02_06.uvf
    sha256: 157cd6c959e34d13acb8a2894c2251816eed0044e4ea709e7fa45ce74868ba4e
  - url: https://raw.githubusercontent.com/mpifr-vlbi/VCAT/ca09419eea50c5b776f21b0ec06990f4fd249418/dataset_example/0506%2B056_kinematic/0506%2B056.u.2013_02_28.uvf
    sha256: 4082d6f139cefc1dc144ae68832b8238c9988e0635b5eacabb612e26d0bae99d
