"""What `open_rows` does with a Dask collection. These modules are imported only when one is met."""
