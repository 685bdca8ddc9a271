from pgl_dist.cli import main

main()
