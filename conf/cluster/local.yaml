# A pool of worker processes on this machine.
kind: local
workers: auto  # one for each GPU, or for each core where there is none
threads: auto  # for each worker; auto shares the cores among the workers
