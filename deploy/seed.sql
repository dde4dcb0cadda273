-- The shop that compose.yaml starts with. The MySQL image has by now created the user `tenon`.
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
  status VARCHAR(20) NOT NULL DEFAULT 'new',
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);

INSERT INTO shop.customers VALUES
  (41, 'Harbour Bakery', 'gold'), (44, 'Okapi Books', 'bronze'), (45, 'Tern Cycles', 'silver');
INSERT INTO shop.orders (customer_id, amount, status) VALUES
  (41, 356.00, 'shipped'), (44, 720.50, 'shipped'), (45, 89.90, 'paid'),
  (41, 404.55, 'paid'), (58, 144.10, 'new'), (45, 178.00, 'new');

GRANT SELECT ON shop.* TO tenon;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO tenon;
