# Two transfers at once, each of which moves money and swaps the accounts' tokens.
#
# After Stroppy's workload. Each write is conditional on the values read, and a write that matches
# nothing starts the transfer again, so read-committed is enough. Tokens are unique, so one is
# parked at the negative of its row's id while the other moves. The sum witnesses the money, and
# the tokens witness that no swap was torn. The `banking-…` scenarios show what each one misses.
-- about: violation sum_unchanged
-- isolation: read-committed
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, token int NOT NULL UNIQUE);
INSERT INTO accounts VALUES (1, 1000, 1), (2, 1000, 2), (3, 1000, 3);
---
t: CLIENTS 2;
t: CHOOSE (a, b) IN ((:client, :client + 1));
t: BEGIN; -- retry 3
t: SELECT balance, token FROM accounts WHERE id = :a; -- into a_balance, a_token
t: SELECT balance, token FROM accounts WHERE id = :b; -- into b_balance, b_token
t: UPDATE accounts SET token = -id
   WHERE id = :a AND balance = :a_balance AND token = :a_token; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: UPDATE accounts SET balance = :b_balance + 100, token = :a_token
   WHERE id = :b AND balance = :b_balance AND token = :b_token; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: UPDATE accounts SET balance = :a_balance - 100, token = :b_token
   WHERE id = :a AND balance = :a_balance AND token = -id; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: COMMIT;
---
SELECT sum(balance) = 3000 FROM accounts; -- invariant sum_unchanged
SELECT count(*) = 3 FROM accounts WHERE token BETWEEN 1 AND 3; -- invariant tokens_permuted
