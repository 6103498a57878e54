# The statements of one step are one transaction, and a session outlives its permutation.

setup
{
  CREATE TABLE log (id int PRIMARY KEY, day date, note text);
  SELECT count(*) AS at_first FROM log;
}
teardown { DROP TABLE log; }

session s
step fails  { INSERT INTO log VALUES (1); SELECT id FROM log; INSERT INTO log VALUES (1); SELECT 2; }
step writes { INSERT INTO log VALUES (2, '2024-03-01', 'é'); INSERT INTO log VALUES (30); }
step reads
{
  SELECT * FROM log ORDER BY id;
}
step commits { COMMIT; }
step strict  { SET default_transaction_isolation = 'serializable'; }
step shows   { SHOW transaction_isolation; }
step begins  { BEGIN; }
step spare   { SELECT 1; }

permutation fails writes reads commits shows strict begins
permutation begins shows commits
