-- The tables that the corpus reads, made by the same statements in Trino and in the tests.

CREATE TABLE nums AS SELECT id, CAST(t AS tinyint) t, i, b, CAST(r AS real) r, d, CAST(m AS decimal(10,2)) m, CAST(w AS decimal(38,10)) w, f FROM (VALUES
  (1, 1, 10, BIGINT '100', 1.5E0, 2.5E0, 12.34, 1234567890123456789.0123456789, true),
  (2, -7, -3, -4000000000, -0.25E0, -2.5E0, -0.05, -0.5, false),
  (3, 0, 0, 0, 0E0, 0E0, 0, 0, false),
  (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (5, 100, 7, 9, 3E0, 1234.5678E0, 99.99, 2.5, true),
  (6, 1, 10, 3, 1E-3, 1E-7, 12.35, 7, true)) v(id, t, i, b, r, d, m, w, f);

CREATE TABLE edges AS SELECT * FROM (VALUES
  (1, 2147483647, 9223372036854775807, infinity()),
  (2, -2147483648, -9223372036854775808, -infinity()),
  (3, 1, 1, nan()),
  (4, NULL, NULL, NULL),
  (5, -1, -1, 1.7976931348623157E308),
  (6, 5, 5, 5E0),
  (7, 0, 0, nan())) v(id, i, b, d);

CREATE TABLE texts AS SELECT id, CAST(s AS varchar) s, CAST(n AS varchar) n, to_utf8(s) x FROM (VALUES
  (1, 'hello world', '12'), (2, '', '-7'), (3, NULL, NULL), (4, ' Padded  ', '1.5'), (5, 'héllo wörld ✓😀', 'x'),
  (6, 'a,b,,c', ''), (7, '50%_a\b', '9999999999'), (8, 'Hello', '0')) v(id, s, n);

CREATE TABLE times AS SELECT id, d, CAST(ts AS timestamp(3)) ts, CAST(ts AS timestamp(6)) us, CAST(ts AS timestamp(3) with time zone) tz, CAST(iso AS varchar) iso FROM (VALUES
  (1, DATE '2024-02-29', TIMESTAMP '2024-02-29 13:45:56.789123', '2024-02-29T13:45:56.789Z'),
  (2, DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:59.999499', '1969-12-31T23:59:59Z'),
  (3, NULL, NULL, NULL),
  (4, DATE '2021-01-03', TIMESTAMP '2021-03-14 07:30:00', '2021-03-14T02:30:00+05:30'),
  (5, DATE '2023-01-31', TIMESTAMP '2023-12-31 00:00:00', '2023-12-31')) v(id, d, ts, iso);

CREATE TABLE nests AS SELECT id, CAST(a AS array(bigint)) a, CAST(s AS array(varchar)) s, CAST(m AS map(varchar, bigint)) m,
  CAST(r AS row(x bigint, y varchar)) r, CAST(rs AS array(row(k varchar, v double))) rs, CAST(aa AS array(array(integer))) aa FROM (VALUES
  (1, ARRAY[3, 1, 2], ARRAY['b', 'a'], MAP(ARRAY['a', 'b'], ARRAY[1, 2]), ROW(1, 'p'), ARRAY[ROW('a', 1.5), ROW('b', 2.5)], ARRAY[ARRAY[1, 2], ARRAY[3]]),
  (2, ARRAY[], ARRAY[], MAP(), ROW(NULL, NULL), ARRAY[], ARRAY[]),
  (3, NULL, NULL, NULL, NULL, NULL, NULL),
  (4, ARRAY[NULL, 5, 5, 0], ARRAY[NULL, 'a', ''], MAP(ARRAY['a', 'c'], ARRAY[NULL, 0]), ROW(2, NULL), ARRAY[NULL, ROW('a', NULL)], ARRAY[NULL, ARRAY[], ARRAY[NULL]]),
  (5, ARRAY[2], ARRAY['z'], MAP(ARRAY['z'], ARRAY[26]), ROW(1, 'p'), ARRAY[ROW('z', -1.0)], ARRAY[ARRAY[4]])) v(id, a, s, m, r, rs, aa);

CREATE TABLE docs AS SELECT id, CAST(t AS varchar) t, try(json_parse(t)) j FROM (VALUES
  (1, '{"b": [1, 2.50, {"c": "x"}], "a": "é\n", "n": null, "t": true, "o": {"z": 1, "y": 2}}'),
  (2, '[10, "20", null, [1], {"a": 5}, 1.5]'), (3, NULL), (4, '{"a": 7, "b": []}'), (5, '"text"'), (6, '{oops'), (7, 'null'), (8, '42')) v(id, t);

CREATE TABLE staff AS SELECT id, CAST(name AS varchar) name, CAST(dept AS varchar) dept, CAST(pay AS bigint) pay, boss, CAST(score AS double) score, hired FROM (VALUES
  (1, 'ann', 'eng', 120, NULL, 4.5, DATE '2020-01-15'), (2, 'bob', 'eng', 100, 1, 3.0, DATE '2020-02-01'),
  (3, 'cy', 'eng', 100, 1, NULL, DATE '2021-06-30'), (4, 'di', 'ops', 80, 1, 2.5, DATE '2020-01-20'),
  (5, 'ed', 'ops', NULL, 4, 5.0, DATE '2022-12-01'), (6, 'flo', NULL, 60, 4, 1.0, NULL),
  (7, 'gus', 'law', 150, NULL, 3.5, DATE '2019-07-04')) v(id, name, dept, pay, boss, score, hired);

CREATE TABLE depts AS SELECT CAST(dept AS varchar) dept, floor, budget FROM (VALUES
  ('eng', 3, 1000.50), ('ops', 1, 200.00), ('art', 3, NULL), (NULL, 9, 5.25)) v(dept, floor, budget);

-- TPC-H's schema, with small contents that give each of its queries some rows.

CREATE TABLE region AS SELECT k - 1 r_regionkey, CAST(n AS varchar) r_name
  FROM UNNEST(ARRAY['AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST']) WITH ORDINALITY u(n, k);

CREATE TABLE nation AS SELECT k - 1 n_nationkey, CAST(n AS varchar) n_name, CAST(r AS bigint) n_regionkey
  FROM UNNEST(ARRAY['FRANCE', 'GERMANY', 'BRAZIL', 'CANADA', 'INDIA', 'SAUDI ARABIA', 'KENYA'], ARRAY[3, 3, 1, 1, 2, 4, 0]) WITH ORDINALITY u(n, r, k);

CREATE TABLE supplier AS SELECT k s_suppkey, format('Supplier#%03d', k) s_name, format('%d Road', k) s_address, k % 7 s_nationkey, format('%d-555', 10 + k) s_phone,
  CAST(k * 731 % 997 * 1.01 AS decimal(12,2)) s_acctbal, if(k % 9 = 0, 'a Customer has Complaints', 'fine') s_comment FROM UNNEST(sequence(1, 20)) u(k);

CREATE TABLE part AS SELECT k p_partkey, ARRAY['forest green', 'red rose', 'dark green'][k % 3 + 1] p_name, format('Mfgr#%d', k % 5) p_mfgr,
  ARRAY['Brand#12', 'Brand#23', 'Brand#34', 'Brand#45'][k % 4 + 1] p_brand,
  ARRAY['ECONOMY ANODIZED STEEL', 'PROMO PLATED BRASS', 'MEDIUM POLISHED TIN', 'SMALL BRUSHED BRASS', 'PROMO BURNISHED TIN'][k % 5 + 1] p_type,
  ARRAY[3, 15, 9, 15, 14, 5, 49][k % 7 + 1] p_size, ARRAY['SM BOX', 'MED BOX', 'LG CASE'][k % 3 + 1] p_container FROM UNNEST(sequence(1, 60)) u(k);

CREATE TABLE partsupp AS SELECT p ps_partkey, (p + s * 7) % 20 + 1 ps_suppkey, (p * 37 + s * 101) % 500 + 1 ps_availqty,
  CAST(((p * 53 + s * 29) % 300 + 1) * 1.01 AS decimal(12,2)) ps_supplycost FROM UNNEST(sequence(1, 60)) u(p), UNNEST(sequence(0, 2)) v(s);

CREATE TABLE customer AS SELECT k c_custkey, format('Customer#%03d', k) c_name, format('%d Street', k) c_address, k % 7 c_nationkey, format('%d-123', 10 + k % 23) c_phone,
  CAST((k * 379 % 1009 - 100) * 1.01 AS decimal(12,2)) c_acctbal, ARRAY['BUILDING', 'MACHINERY'][k % 2 + 1] c_mktsegment, format('note %d', k) c_comment FROM UNNEST(sequence(1, 60)) u(k);

CREATE TABLE orders AS SELECT k o_orderkey, k * 13 % 41 + 1 o_custkey, ARRAY['F', 'O', 'F'][k % 3 + 1] o_orderstatus, CAST(k * 977 % 9001 * 1.01 AS decimal(12,2)) o_totalprice,
  date_add('day', k * 89 % 2300, DATE '1992-01-01') o_orderdate, ARRAY['1-URGENT', '2-HIGH', '3-MEDIUM', '5-LOW'][k % 4 + 1] o_orderpriority, 0 o_shippriority,
  if(k % 11 = 0, 'some special late requests', 'plain') o_comment FROM UNNEST(sequence(1, 500)) u(k);

CREATE TABLE lineitem AS SELECT k l_orderkey, p l_partkey, (p + h % 3 * 7) % 20 + 1 l_suppkey, CAST(if(k % 97 = 0, 90, h % 50 + 1) AS decimal(12,2)) l_quantity,
  CAST(h * 1.07 AS decimal(12,2)) l_extendedprice, CAST(h % 11 * 0.01 AS decimal(12,2)) l_discount, CAST(h % 9 * 0.01 AS decimal(12,2)) l_tax,
  ARRAY['R', 'A', 'N'][h / 7 % 3 + 1] l_returnflag, ARRAY['F', 'O'][h / 5 % 2 + 1] l_linestatus, date_add('day', h % 120, d) l_shipdate,
  date_add('day', 30 + h % 61, d) l_commitdate, date_add('day', h % 120 + h % 29 + 1, d) l_receiptdate,
  ARRAY['DELIVER IN PERSON', 'NONE'][h / 3 % 2 + 1] l_shipinstruct, ARRAY['AIR', 'MAIL', 'SHIP', 'AIR REG'][h / 11 % 4 + 1] l_shipmode
  FROM (SELECT k, (k * 7919 + n * 104729) % 10007 h, (k * 17 + n * n * 5) % 59 + 1 p, date_add('day', k * 89 % 2300, DATE '1992-01-01') d
    FROM UNNEST(sequence(1, 500)) u(k), UNNEST(sequence(1, 4)) v(n));
