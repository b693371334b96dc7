from objslam.cli.main import main

main()
