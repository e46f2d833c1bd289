"""The machine and the process: cores, memory, GPUs and the commands of SLURM."""
