"""What the estimators do with a Dask collection. These modules are imported only when one is met."""
