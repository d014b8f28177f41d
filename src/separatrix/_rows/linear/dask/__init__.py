"""`LinearRows` in the partitions of a Dask collection."""
