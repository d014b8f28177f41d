"""The dual engine on a Dask collection.

Each partition keeps its share of every dual problem, and proposes candidates. The driver solves that
working set as it would in memory, and sends back the rows that changed.
"""
