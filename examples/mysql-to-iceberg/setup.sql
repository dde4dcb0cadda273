CREATE DATABASE shop;

CREATE TABLE shop.customers (
  id BIGINT PRIMARY KEY,
  name VARCHAR(100) NOT NULL,
  email VARCHAR(100) NOT NULL
);
CREATE TABLE shop.orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id BIGINT NOT NULL,
  amount DECIMAL(10, 2) NOT NULL,
  status VARCHAR(10) NOT NULL DEFAULT 'new',
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
  INDEX (customer_id)
);
INSERT INTO shop.customers VALUES (41, 'Harbour Bakery', 'harbour@example.com'), (44, 'Okapi Books', 'okapi@example.com');
INSERT INTO shop.orders (customer_id, amount, status) VALUES (41, 356.00, 'paid'), (44, 720.50, 'new'), (44, 1.00, 'test');

CREATE USER tenon IDENTIFIED BY 'change-me';
GRANT SELECT, LOCK TABLES ON shop.* TO tenon;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO tenon;
