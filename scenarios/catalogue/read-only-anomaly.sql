# Read-only anomaly: two writers are serializable until a reader looks.
#
# The bank charges a fee because it sees too little money in the two accounts, so it came before
# the deposit. The statement shows the deposit and no fee, so the bank came after. Without the
# statement, under snapshot isolation, nothing is wrong. After Fekete, O'Neil and O'Neil (2004).
-- about: G2-item
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
bank:      BEGIN;
bank:      SELECT sum(balance) FROM accounts; -- into total
deposit:   BEGIN;
deposit:   UPDATE accounts SET balance = balance + 500 WHERE id = 2;
deposit:   COMMIT;
statement: BEGIN;
statement: SELECT id, balance FROM accounts ORDER BY id;
statement: COMMIT;
bank:      UPDATE accounts SET balance = balance - 5 WHERE id = 1; -- if :total < 500
bank:      COMMIT;
