"""The default fit on a Dask table. The search is the same; only its sums run on the partitions."""
