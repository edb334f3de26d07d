"""Ordered reads, reads by primary key, covered lookups, and what a primary key adds to an append.

`account` is `user_id` modulo a number that leaves an account 5,000 rows, whatever `--rows` is. The latest 20 are `id`,
`ts` and `amount` of a random account, by descending `ts`. The greatest amounts have all columns, and are below the
amount of a random row; engines take turns of five such queries, for at least 15. For `get`, the peers run `id = ?` or
`id IN`. Amounts have many ties, among which engines may pick different rows. So ordered answers must agree in the
column that orders them, and each row must be one that was written.

A covered lookup reads `id`, `ts` and `amount` of a random account, in a range of `ts` that holds 1,000 of its rows. One
dataset adopts PyArrow's default file and Pilum writes the other; both have the covering index.

60 appends go by path, in turns, to two copies of the whole table. Each has one btree, which in one is the primary key.
The ascending key is `id`. The random key is `session`, whose new values fall among the stored ones. Afterwards both
copies must hold the new rows, and the primary key must refuse a stored one.
"""
