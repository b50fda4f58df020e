from tests.soak.rounds import main

main()
