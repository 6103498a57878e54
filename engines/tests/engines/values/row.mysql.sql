CREATE TABLE r (i int, s smallint, b bigint, d decimal(8,2), f double precision, g float, t
    varchar(10), c char(5), x text, ok boolean, dy date, ts datetime(3), tm time, n int, e
    enum('sad','ok','happy'), u int unsigned, tz timestamp NULL, bt bit(4), j json, byt
    varbinary(5), tb varchar(5) COLLATE utf8mb4_bin);
INSERT INTO r VALUES (7, -3, 9000000000, 10.50, 2.5, 0.1, 'Ann', 'ab', '12', true, '2030-01-31',
    '2030-01-31 10:20:30.120', '10:20:30', NULL, 'ok', 5, '2030-02-01 01:00:00', b'101', '{"a": 1}',
    'ab', 'ann');
