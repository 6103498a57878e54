# The migration takes the child and then the parent, and the application the other way round.
-- engine: postgres
CREATE TABLE shops (id int PRIMARY KEY, sales int NOT NULL);
CREATE TABLE receipts (shop int NOT NULL);
INSERT INTO shops VALUES (1, 0);
---
web:    BEGIN;
web:    UPDATE shops SET sales = sales + 1 WHERE id = 1;
deploy: ALTER TABLE receipts ADD FOREIGN KEY (shop) REFERENCES shops;
web:    INSERT INTO receipts VALUES (1);
web:    COMMIT;
