CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
CREATE TABLE r (i int, s smallint, b bigint, d decimal(8,2), f double precision, g real, t
    varchar(10), c char(5), x text, ok boolean, dy date, ts timestamp(3), tm time, n int, e mood, u
    uuid, tz timestamptz, iv interval, j jsonb, arr int[], byt bytea);
INSERT INTO r VALUES (7, -3, 9000000000, 10.50, 2.5, 0.1, 'Ann', 'ab', '12', true, '2030-01-31',
    '2030-01-31 10:20:30.120', '10:20:30', NULL, 'ok', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11',
    '2030-02-01 01:00:00+02', '1 day 02:00', '{"a": 1}', '{1,2}', 'ab');
