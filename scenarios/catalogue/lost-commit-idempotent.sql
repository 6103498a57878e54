# A retry that first looks for its request's key places the order once.
#
# The key commits with the order, so the second attempt learns from it that the first got through.
# That leaves 9 in stock and one order. The unique index guards against two attempts at once.
-- about: applied-twice
CREATE TABLE stock (item int PRIMARY KEY, quantity int NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, request varchar(10) NOT NULL UNIQUE, item int NOT NULL);
INSERT INTO stock VALUES (1, 10);
---
shop: BEGIN; -- retry 3
shop: SELECT count(*) FROM orders WHERE request = 'r-1'; -- into placed
shop: IF :placed = 0 THEN
shop:   UPDATE stock SET quantity = quantity - 1 WHERE item = 1;
shop:   INSERT INTO orders (request, item) VALUES ('r-1', 1);
shop: END IF;
shop: COMMIT; -- fault lost-reply
