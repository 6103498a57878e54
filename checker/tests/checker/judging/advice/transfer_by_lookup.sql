# The keys come from a table, so nobody can put the two UPDATEs in order by hand.
-- engine: postgres, mysql, mariadb
-- isolation: read-committed
CREATE TABLE wallets (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE transfers (id int PRIMARY KEY, source int NOT NULL, target int NOT NULL);
INSERT INTO wallets VALUES (1, 50), (2, 50);
INSERT INTO transfers VALUES (1, 1, 2), (2, 2, 1);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT x.source, x.target FROM transfers x WHERE x.id = :client; -- into source, target
t: UPDATE wallets SET balance = (wallets.balance - 5) WHERE wallets.id = :source;
t: UPDATE wallets SET balance = (wallets.balance + 5) WHERE wallets.id = :target;
t: COMMIT;
