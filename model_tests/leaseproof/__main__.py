from leaseproof.commands.app import main

main()
