"""The machine and the process: cores, memory, GPUs and global settings."""
