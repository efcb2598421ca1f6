from foldlog.cli import main

main()
