"""Tables in partitions. These modules need Dask, and are imported only when they are used."""
