SELECT o.id, c.name AS customer, o.amount
FROM orders o
JOIN customers c ON c.id = o.customer_id
WHERE o.status <> 'test'
