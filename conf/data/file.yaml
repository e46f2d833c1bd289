# The rows of a file. At a d below its width, their top d principal components.
_target_: hierfeat.data.File
_schema_: hierfeat.data.File
path: null  # An .npz file with x and y, or a table
label: y  # The column or array of the labels
scaling: columns  # Each column to variance 1, or one scale for all
decimal: auto  # A table's decimal mark
