# Job arrays on SLURM. A null leaves the choice to the site. docs/cluster.md has a site file.
kind: slurm

partition: null
account: null
qos: null
constraint: null
gres: null
mem_per_gpu: null
sbatch: {}  # any other option, such as {mail-type: FAIL, exclusive: true}
setup: []   # shell lines to run first, such as [module load cuda]

# Each of these is a number, arithmetic in d, or a table {largest d: value, ...}.
timeout_min: 60
mem_gb: null  # auto takes it from the cells' estimates
cpus: null
gpus: null

pack_min: 10     # curves share a job up to about this many minutes; 0 gives each its own
max_jobs: 500    # beyond this, jobs get longer instead of more numerous
max_requeues: 5  # after a time limit or preemption
