import signal

# A shell's background job inherits an ignored SIGINT, under which the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
