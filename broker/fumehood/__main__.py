from fumehood.owner.cli import main

main()
