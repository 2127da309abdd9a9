from uvmovie.cli import main

main()
