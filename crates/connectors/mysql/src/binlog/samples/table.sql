(
    id INT PRIMARY KEY, m MEDIUMINT, d DECIMAL(12,2), wide DECIMAL(50,5), f DOUBLE,
    day DATE, t TIME(2), dt DATETIME(3), ts TIMESTAMP NULL, y YEAR,
    bits BIT(12), e ENUM('a','b'), s SET('x','y'), l VARCHAR(9) CHARSET latin1, u CHAR(2) CHARSET utf16,
    body TEXT, bin BINARY(4), g GEOMETRY, j JSON
) CHARSET utf8mb4
