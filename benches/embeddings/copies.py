"""Each system's copy of the embeddings."""

from types import MappingProxyType

from benches.vectors import copies as vectors


class Copies(vectors.Copies):
    name = "embeddings"
    dimensions = 768
    index_type = "IVF_RQ"
    faiss_codes = MappingProxyType({"faiss/RaBitQ": "RaBitQfs", "faiss/PQ192": "PQ192x4fs", "faiss/PQ96": "PQ96x4fs"})
    # Codes of one bit put the candidates in a rougher order, so more of them may be worth refining.
    pilum_refines = (16, 8, 4, 3, 2, 1)
    faiss_refines = (16, 8, 4, 3, 2, None)
