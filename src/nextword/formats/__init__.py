"""From files to lines, records and pairs, along one path.

files -> chunks (bytes to lines) -> readers (a format to records) -> fields (those that a job needs) -> lines, pairs
or blocks. Nothing here imports NumPy or a format's library until a file needs it.
"""
