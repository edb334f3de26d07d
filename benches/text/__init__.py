"""Full-text search: the best ten documents by BM25, and the time and size of the index.

The filter is on `shop`, whose 100 values have nothing to do with the documents. A search takes distinct words of a
random document and its `shop`; the words of a phrase are neighbours there. No engine is charged for making its query
object. tantivy has `shop` indexed and `id` as a fast field, and its writer has 1 GiB, which is Pilum's default limit.

The first 100 timed answers of each engine are checked against exact BM25, which NumPy computes from the generated
words. Pilum's rows must be the best, apart from ties, and its scores right to one part in 10,000. A peer may round the
lengths of documents, so its rows must match and have exact scores within 10% of the best.

In a build, Pilum and Lance read the text from their own files, and tantivy is timed until its merges end. For ten times
the rows, Pilum alone indexes the documents, and then ten copies of them, each in a new process with the default
`memory_limit`.
"""
