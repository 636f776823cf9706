from stepwatch.cli.main import main

main()
