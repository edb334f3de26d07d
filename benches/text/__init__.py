"""Full-text search: the best ten documents by BM25, and the time and size of the index."""
