from sysextctl.cli.main import main

main()
