from tfarrow._cli import main

main()
