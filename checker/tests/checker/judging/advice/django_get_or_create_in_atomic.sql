# Django's get_or_create inside atomic(): it catches a duplicate key that no index can give.
-- engine: mysql, mariadb
-- isolation: read-committed
CREATE TABLE `shop_cart` (`id` bigint AUTO_INCREMENT NOT NULL PRIMARY KEY, `user_id` integer NOT NULL, `site_id` integer NOT NULL);
---
t: CLIENTS 2;
t: SET autocommit = 0;
t: SELECT `shop_cart`.`id`, `shop_cart`.`user_id`, `shop_cart`.`site_id` FROM `shop_cart` WHERE (`shop_cart`.`site_id` = 1 AND `shop_cart`.`user_id` = 7) LIMIT 21; -- into id
t: SAVEPOINT `s1_x1`; -- if :id IS NULL
t: INSERT INTO `shop_cart` (`user_id`, `site_id`) VALUES (7, 1); -- if :id IS NULL; on-error into error
t: ROLLBACK TO SAVEPOINT `s1_x1`; -- if :error IS NOT NULL
t: RELEASE SAVEPOINT `s1_x1`; -- if :id IS NULL
t: SELECT `shop_cart`.`id`, `shop_cart`.`user_id`, `shop_cart`.`site_id` FROM `shop_cart` WHERE (`shop_cart`.`site_id` = 1 AND `shop_cart`.`user_id` = 7) LIMIT 21; -- if :error IS NOT NULL; into id
t: COMMIT;
t: SET autocommit = 1;
---
SELECT count(*) = 1 FROM shop_cart; -- invariant one_cart
