/*!40101 SET NAMES utf8mb4 */;
DROP TABLE IF EXISTS `crates`;
CREATE TABLE `crates` (
  `id` int unsigned NOT NULL AUTO_INCREMENT,
  `size` enum('S','L') NOT NULL COMMENT 'The crate\'s size',
  `code` varchar(12) DEFAULT NULL,
  `price` decimal(6,2) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `code` (`code`),
  CONSTRAINT `crates_chk_1` CHECK ((`price` between 1 and 99.5)),
  CONSTRAINT `crates_chk_2` CHECK ((`code` in (_utf8mb4'a',_utf8mb4'b')))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COMMENT='Returnable';
/*!40000 ALTER TABLE `crates` DISABLE KEYS */;
INSERT INTO `crates` VALUES (1,'S','it\'s',2.00);
