from hepmill.cli.main import main

main()
