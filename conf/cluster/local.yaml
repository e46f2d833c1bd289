# A pool of worker processes on this machine.
kind: local
workers: auto  # auto is one to four for each GPU, or else one for each core
threads: auto  # For each worker. auto shares out the cores.
isolate: true  # Start each cell of your own code from the state just after its imports
stack: auto  # The most small networks to train together. 1 trains each alone.
