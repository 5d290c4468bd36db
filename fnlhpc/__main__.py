from fnlhpc.cli.main import main

main()
