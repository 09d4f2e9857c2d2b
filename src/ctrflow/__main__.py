from ctrflow.cli.app import main

main()
