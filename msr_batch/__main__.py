from msr_batch.cli import main

main()
