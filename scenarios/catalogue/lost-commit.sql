# The reply to a COMMIT is lost, and a blind retry places the order twice.
#
# The client cannot tell a lost reply from a lost request. It tries again, which leaves 8 in stock
# and two orders. Stock and orders still add up, so no invariant on the tables would notice.
-- about: applied-twice
CREATE TABLE stock (item int PRIMARY KEY, quantity int NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, request varchar(10) NOT NULL, item int NOT NULL);
INSERT INTO stock VALUES (1, 10);
---
shop: BEGIN; -- retry 3
shop: UPDATE stock SET quantity = quantity - 1 WHERE item = 1;
shop: INSERT INTO orders (request, item) VALUES ('r-1', 1);
shop: COMMIT; -- fault lost-reply
