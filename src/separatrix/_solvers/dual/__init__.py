"""The dual engine: working sets over blocks of kernel values."""
