CREATE DATABASE shop;

CREATE TABLE shop.customers (
  id BIGINT PRIMARY KEY,
  name VARCHAR(100) NOT NULL,
  tier ENUM('bronze', 'silver', 'gold') NOT NULL
);
CREATE TABLE shop.orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id BIGINT NOT NULL,
  amount DECIMAL(10, 2) NOT NULL,
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO shop.customers VALUES (41, 'Harbour Bakery', 'gold'), (44, 'Okapi Books', 'bronze');
INSERT INTO shop.orders (customer_id, amount) VALUES (41, 356.00), (44, 720.50), (58, 144.10);

CREATE USER tenon IDENTIFIED BY 'change-me';
GRANT SELECT ON shop.* TO tenon;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO tenon;
