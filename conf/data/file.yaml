# The rows of a file. The target and d are its own, unless you give them.
_target_: hierfeat.data.File
_schema_: hierfeat.data.File
path: null  # An .npz file with x and y, or a table
label: auto  # The labels' column or array. auto finds y, target, label or class.
classes: auto  # Whether whole labels are classes or numbers. With 3 to 20 values you must say.
ignore: null  # Columns that are not inputs, such as [name,date]
scaling: columns  # Each column to variance 1, or one scale for all
decimal: auto  # A table's decimal mark
