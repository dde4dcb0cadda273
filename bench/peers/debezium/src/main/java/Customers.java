import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;

/** The customers by id, read once over JDBC. */
final class Customers {
  record Customer(String name, String tier) {}

  private static final Customer MISSING = new Customer(null, null);
  private static final int FETCH_ROWS = 10_240;

  private final Map<Long, Customer> byId = new HashMap<>();

  static Customers load(Properties settings) {
    String url = settings.getProperty("join.customers.url");
    String user = settings.getProperty("database.user");
    String password = settings.getProperty("database.password");
    Customers customers = new Customers();
    Map<String, String> tiers = new HashMap<>();
    try (Connection connection = DriverManager.getConnection(url, user, password);
        Statement statement = connection.createStatement()) {
      // Each driver has its own way to be told not to buffer the whole result.
      connection.setAutoCommit(false);
      statement.setFetchSize(url.startsWith("jdbc:mysql:") ? Integer.MIN_VALUE : FETCH_ROWS);
      ResultSet rows = statement.executeQuery("SELECT id, name, tier FROM customers");
      while (rows.next()) {
        String tier = tiers.computeIfAbsent(rows.getString(3), first -> first);
        customers.byId.put(rows.getLong(1), new Customer(rows.getString(2), tier));
      }
    } catch (SQLException e) {
      throw new IllegalStateException("The customers cannot be read", e);
    }
    return customers;
  }

  Customer find(Long id) {
    return byId.getOrDefault(id, MISSING);
  }
}
