"""Binary files of named arrays."""
