import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import java.time.Instant;
import java.util.Base64;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.iceberg.exceptions.NotAuthorizedException;

/** OAuth2 client credentials, for the one client in the settings. */
final class Tokens {
  private final Map<String, String> settings;
  private final Map<String, Instant> expiries = new ConcurrentHashMap<>();

  Tokens(Map<String, String> settings) {
    this.settings = settings;
  }

  CatalogServer.Reply issue(HttpExchange exchange, Map<String, String> form) {
    String basic = credentials(exchange, "Basic ");
    String client =
        basic.isEmpty()
            ? form.get("client_id") + ":" + form.get("client_secret")
            : new String(Base64.getDecoder().decode(basic), UTF_8);
    if (!"client_credentials".equals(form.get("grant_type"))) {
      return refusal(400, "unsupported_grant_type");
    }
    if (!client.equals(settings.get("client-id") + ":" + settings.get("client-secret"))) {
      return refusal(401, "invalid_client");
    }
    if (!settings.get("scope").equals(form.get("scope"))) {
      return refusal(400, "invalid_scope");
    }
    int seconds = Integer.parseInt(settings.get("token-seconds"));
    String token = settings.get("token-prefix") + UUID.randomUUID();
    expiries.put(token, Instant.now().plusSeconds(seconds));
    return new CatalogServer.Reply(
        200, Map.of("access_token", token, "token_type", "bearer", "expires_in", seconds));
  }

  void authenticate(HttpExchange exchange) {
    Instant expiry = expiries.get(credentials(exchange, "Bearer "));
    if (expiry == null || expiry.isBefore(Instant.now())) {
      throw new NotAuthorizedException("The token is missing, unknown or expired");
    }
  }

  private static CatalogServer.Reply refusal(int status, String error) {
    return new CatalogServer.Reply(status, Map.of("error", error));
  }

  private static String credentials(HttpExchange exchange, String scheme) {
    String header = exchange.getRequestHeaders().getFirst("Authorization");
    return header != null && header.startsWith(scheme) ? header.substring(scheme.length()) : "";
  }
}
