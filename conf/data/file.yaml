# The rows of a file. The target and d are its own, unless you give them.
_target_: hierfeat.data.File
_schema_: hierfeat.data.File
path: null  # An .npz file with x and y, or a table
label: auto  # The labels' column or array. auto finds y, target, label or class.
classes: auto  # Whether whole labels are classes. auto takes 0, 1, ... up to 19 for classes.
ignore: null  # Columns that are not inputs, such as [name,date]
scaling: columns  # Each column to variance 1, or one scale for all
decimal: auto  # A table's decimal mark
