"""Tools for whoever labels the data: finding wrong labels, and choosing and pre-annotating texts."""
