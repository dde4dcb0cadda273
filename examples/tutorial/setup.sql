-- scripts/tutorial runs this with psql, in this folder.
CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, country text NOT NULL);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint NOT NULL, amount numeric(10, 2) NOT NULL, status text NOT NULL);
CREATE INDEX ON orders (customer_id);
\copy customers FROM customers.csv CSV HEADER
\copy orders FROM orders.csv CSV HEADER
