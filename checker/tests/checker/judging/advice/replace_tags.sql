# Each request deletes a new article's tags, of which there are none, and so locks the gap that both insert into.
-- engine: mysql, mariadb
-- isolation: repeatable-read
CREATE TABLE `taggings` (`id` int AUTO_INCREMENT PRIMARY KEY, `article` int NOT NULL, `tag` varchar(10) NOT NULL, KEY (`article`));
INSERT INTO `taggings` VALUES (1, 0, 'old');
---
t: CLIENTS 2;
t: BEGIN;
t: DELETE FROM `taggings` WHERE `taggings`.`article` = :client;
t: INSERT INTO `taggings` (`article`, `tag`) VALUES (:client, 'new');
t: COMMIT;
