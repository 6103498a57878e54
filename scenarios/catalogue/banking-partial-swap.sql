# A broken transfer moves the money and leaves a token parked. Only the tokens notice.
#
# Both balances are right, so the sum is unchanged.
-- about: violation tokens_permuted
-- isolation: read-committed
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, token int NOT NULL UNIQUE);
INSERT INTO accounts VALUES (1, 1000, 1), (2, 1000, 2), (3, 1000, 3);
---
t: BEGIN; -- retry 3
t: SELECT balance, token FROM accounts WHERE id = 1; -- into a_balance, a_token
t: SELECT balance, token FROM accounts WHERE id = 2; -- into b_balance, b_token
t: UPDATE accounts SET token = -id
   WHERE id = 1 AND balance = :a_balance AND token = :a_token; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: UPDATE accounts SET balance = :b_balance + 100, token = :a_token
   WHERE id = 2 AND balance = :b_balance AND token = :b_token; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: UPDATE accounts SET balance = :a_balance - 100
   WHERE id = 1 AND balance = :a_balance AND token = -id; -- affected n
t: ROLLBACK; -- if :n = 0; retry
t: COMMIT;
---
SELECT sum(balance) = 3000 FROM accounts; -- invariant sum_unchanged
SELECT count(*) = 3 FROM accounts WHERE token BETWEEN 1 AND 3; -- invariant tokens_permuted
