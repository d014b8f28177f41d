"""`python -m separatrix`."""

from separatrix._cli.main import main

main(prog_name="separatrix")
