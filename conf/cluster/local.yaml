# A pool of worker processes on this machine.
kind: local
workers: auto  # auto is one to four for each GPU, or else one for each core
threads: auto  # For each worker. auto shares out the cores.
isolate: false  # Give each of a function's cells a process of its own
