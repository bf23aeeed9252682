from dropvae.cli import main

main()
