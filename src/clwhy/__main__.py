from clwhy.cli.entry import main

main()
