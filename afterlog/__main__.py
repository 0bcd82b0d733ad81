from afterlog.cli import main

main()
