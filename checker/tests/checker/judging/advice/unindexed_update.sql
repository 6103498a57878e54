# Each customer's UPDATE scans, and so locks, the rows of the other.
-- engine: mysql, mariadb
-- isolation: repeatable-read
CREATE TABLE `addresses` (`id` int PRIMARY KEY, `customer` int NOT NULL, `preferred` tinyint(1) NOT NULL);
INSERT INTO `addresses` VALUES (1, 1, 1), (2, 1, 0), (3, 2, 1), (4, 2, 0), (5, 3, 1), (6, 4, 1), (7, 5, 1), (8, 6, 1), (9, 7, 1), (10, 8, 1);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT `addresses`.* FROM `addresses` WHERE `addresses`.`id` = 2 * :client LIMIT 1 FOR UPDATE;
t: UPDATE `addresses` SET `preferred` = (`id` = 2 * :client) WHERE `addresses`.`customer` = :client;
t: COMMIT;
