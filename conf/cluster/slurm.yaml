# Job arrays on SLURM. A null leaves the choice to the site.
kind: slurm
partition: null  # sbatch's --partition
account: null  # sbatch's --account
qos: null  # sbatch's --qos
constraint: null  # sbatch's --constraint
gres: null  # sbatch's --gres
mem_per_gpu: null  # sbatch's --mem-per-gpu
sbatch: {}  # Any other option, such as {mail-type: FAIL}
setup: []  # Shell lines to run first, such as [module load cuda]
timeout_min: 60  # A job's time limit, in minutes
mem_gb: null  # Its memory. auto is the cells' estimate, and null is that or the site's default if more.
cpus: auto  # Its CPUs. auto is 4 for each GPU, and null without one.
gpus: null  # Its GPUs
pack_min: 10.0  # Curves share a job up to about this many minutes. 0 gives each its own.
max_jobs: auto  # The most jobs of a sweep, which then get longer, and a measurement's number of jobs. auto is 500 and 16.
max_requeues: 5  # How often a job starts again after a time limit or preemption
isolate: true  # Start each cell of your own code from the state just after its imports
stack: auto  # The most small networks to train together. 1 trains each alone.
