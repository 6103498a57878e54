# A unique key alone stops the duplicate, and tells the client that its order failed.
#
# The second attempt meets the row of the first, and gets "already exists". The tables are right,
# with 9 in stock and one order. The customer is told to try again, with a new key.
-- about: false-failure
CREATE TABLE stock (item int PRIMARY KEY, quantity int NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, request varchar(10) NOT NULL UNIQUE, item int NOT NULL);
INSERT INTO stock VALUES (1, 10);
---
shop: BEGIN; -- retry 3
shop: UPDATE stock SET quantity = quantity - 1 WHERE item = 1;
shop: INSERT INTO orders (request, item) VALUES ('r-1', 1);
shop: COMMIT; -- fault lost-reply
