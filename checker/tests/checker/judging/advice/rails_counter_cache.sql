# The foreign key shares the post's lock, and the counter cache then needs it alone.
-- engine: mysql, mariadb
-- isolation: read-committed
CREATE TABLE `posts` (`id` bigint AUTO_INCREMENT PRIMARY KEY, `comments_count` int);
CREATE TABLE `comments` (`id` bigint AUTO_INCREMENT PRIMARY KEY, `post_id` bigint NOT NULL, `body` text, FOREIGN KEY (`post_id`) REFERENCES `posts` (`id`));
INSERT INTO `posts` VALUES (1, 0);
---
t: CLIENTS 2;
t: BEGIN;
t: INSERT INTO `comments` (`post_id`, `body`) VALUES (1, 'first');
t: SELECT LAST_INSERT_ID(); -- into comment
t: UPDATE `posts` SET `posts`.`comments_count` = COALESCE(`posts`.`comments_count`, 0) + 1 WHERE `posts`.`id` = 1;
t: COMMIT;
