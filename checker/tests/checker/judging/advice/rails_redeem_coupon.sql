# A coupon is found while it is unused, and then marked.
-- engine: mysql, mariadb
-- isolation: read-committed
CREATE TABLE `coupons` (`id` bigint AUTO_INCREMENT PRIMARY KEY, `code` varchar(20) NOT NULL, `used` tinyint(1) NOT NULL, UNIQUE KEY (`code`));
CREATE TABLE `credits` (`id` bigint AUTO_INCREMENT PRIMARY KEY, `user_id` bigint NOT NULL, `coupon_id` bigint NOT NULL);
INSERT INTO `coupons` VALUES (1, 'WELCOME', 0);
---
t: CLIENTS 2;
t: SELECT `coupons`.* FROM `coupons` WHERE `coupons`.`code` = 'WELCOME' LIMIT 1; -- into id, code, used
t: IF :used = 0 THEN
t:   BEGIN;
t:   UPDATE `coupons` SET `coupons`.`used` = TRUE WHERE `coupons`.`id` = :id;
t:   INSERT INTO `credits` (`user_id`, `coupon_id`) VALUES (:client, :id);
t:   COMMIT;
t: END IF;
---
SELECT count(*) = 1 FROM credits; -- invariant redeemed_once
