from customers import customers, run  # noqa: F401
