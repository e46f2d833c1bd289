_target_: scripted.Scripted
# Each is the n at which it happens, or `all`.
raise_at: null
break_cuda_at: null
die_at: null
fill_disk_at: null
wait_at: null  # until the file `gate` exists
