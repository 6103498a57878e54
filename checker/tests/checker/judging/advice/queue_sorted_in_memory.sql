# The index finds a queue's jobs, but not in order, so the first worker locks them all and the second gets none.
-- engine: mysql
CREATE TABLE `ready_jobs` (`id` bigint PRIMARY KEY, `queue` varchar(10) NOT NULL, `priority` int NOT NULL, `args` text, KEY (`queue`));
INSERT INTO `ready_jobs` VALUES (1, 'mail', 2, NULL), (2, 'mail', 1, NULL), (3, 'sms', 1, NULL);
---
w: CLIENTS 2;
w: BEGIN;
w: SELECT `ready_jobs`.* FROM `ready_jobs` WHERE `ready_jobs`.`queue` = 'mail' ORDER BY `ready_jobs`.`priority` ASC LIMIT 1 FOR UPDATE SKIP LOCKED; -- into job
w: DELETE FROM `ready_jobs` WHERE `ready_jobs`.`id` = :job; -- if :job IS NOT NULL
w: COMMIT;
---
SELECT count(*) = 0 FROM ready_jobs WHERE queue = 'mail'; -- invariant both_taken
