"""Selective joins and the 22 queries on TPC-H.

`--rows` is 6,000,000 times the scale factor. The four selective joins return four columns, `l_comment` among them.
Parts are chosen by a random range of `p_name`, which scatters their keys, and the customer by the `c_name` of one that
has orders. Engines take turns of three queries, for at least nine. The share of the bytes is what `profile()` counts of
data and indexes with filters on over that with them off, for three more queries.

The 22 queries run on Pilum, with filters on and off, both of DuckDB's files and DataFusion. Each is run once untimed,
and then for a third of the budget and at least three times. The total's quartiles and p99 are sums, as its median is.
Answers must agree in their order too, apart from ties, and numbers of different types may differ by rounding.

No query should be over 10% slower with filters on, which is a ratio of 0.909. Three runs cannot tell that from noise.
So every query that filters did not make 1.5 times as fast is run at least 20 more times each way, with no other engine
between, and with on and off going first in turn. Only those runs count for it.
"""
