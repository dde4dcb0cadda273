import java.net.URI;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import org.apache.iceberg.rest.credentials.Credential;
import org.apache.iceberg.rest.credentials.ImmutableCredential;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.sts.StsClient;
import software.amazon.awssdk.services.sts.model.Credentials;

/**
 * Temporary S3 keys from the store's own token service. That issues none for less than a quarter of
 * an hour, so a session policy ends them sooner.
 */
final class Leases {
  private static final String POLICY =
      """
      {"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::*"],
        "Condition": {"DateLessThanEquals": {"aws:CurrentTime": "%s"}}}]}""";

  private final StsClient sts;
  private final int seconds;

  Leases(Map<String, String> s3, int seconds) {
    this.seconds = seconds;
    AwsBasicCredentials keys =
        AwsBasicCredentials.create(s3.get("s3.access-key-id"), s3.get("s3.secret-access-key"));
    sts =
        StsClient.builder()
            .endpointOverride(URI.create(s3.get("s3.endpoint")))
            .region(Region.of(s3.get("s3.region")))
            .credentialsProvider(StaticCredentialsProvider.create(keys))
            .build();
    // The first call loads so many classes that its lease could be over when it returns.
    assume(Instant.now());
  }

  Credential grant(String location) {
    Instant expiry = Instant.now().plusSeconds(seconds);
    Credentials keys = assume(expiry);
    System.out.printf(
        "lease %s %s %s%n", keys.accessKeyId(), keys.secretAccessKey(), keys.sessionToken());
    return ImmutableCredential.builder()
        .prefix(location)
        .putConfig("s3.access-key-id", keys.accessKeyId())
        .putConfig("s3.secret-access-key", keys.secretAccessKey())
        .putConfig("s3.session-token", keys.sessionToken())
        .putConfig("s3.session-token-expires-at-ms", String.valueOf(expiry.toEpochMilli()))
        .build();
  }

  private Credentials assume(Instant expiry) {
    String policy = POLICY.formatted(expiry.truncatedTo(ChronoUnit.SECONDS));
    return sts.assumeRole(role -> role.roleSessionName("lease").policy(policy)).credentials();
  }
}
