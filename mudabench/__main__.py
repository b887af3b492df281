from mudabench.cli import main

main(prog_name="mudabench")
