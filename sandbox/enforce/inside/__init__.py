"""Programs that a bare interpreter runs between sbx and the command.

They import the standard library and each other only, and little of it: each launch waits for them. So those
that every launch needs take the C modules behind `os`, `signal`, `socket`, `stat`, `struct` and `ctypes`.
"""
