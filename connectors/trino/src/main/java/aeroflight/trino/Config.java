package aeroflight.trino;

import static com.google.common.base.Preconditions.checkArgument;
import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.function.Predicate.not;

import com.google.common.base.Splitter;
import io.airlift.units.Duration;
import io.trino.spi.TrinoException;
import java.io.File;
import java.net.URI;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A catalog's properties. */
record Config(
        List<URI> urls,
        Optional<String> catalog,
        Optional<Secret> authorization,
        Optional<File> trustedCertificates,
        Optional<File> clientCertificate,
        Optional<File> clientKey,
        String splitNumber,
        Duration dynamicFilterWait,
        int dynamicFilterValues) {
    private static final String PREFIX = "aeroflight.";
    private static final String TLS_SCHEME = "grpc+tls";
    private static final List<String> NAMES = List.of(
            "url",
            "catalog",
            "user",
            "password",
            "token",
            "tls.trusted-certificates",
            "tls.client-certificate",
            "tls.client-key",
            "split-number",
            "dynamic-filtering.wait-timeout",
            "dynamic-filtering.max-values");

    /** Text that no log shows. */
    record Secret(String text) {
        @Override
        public String toString() {
            return "********";
        }
    }

    static Config parse(Map<String, String> properties) {
        properties.keySet().forEach(Config::checkKnown);
        Function<String, Optional<String>> given = name -> Optional.ofNullable(properties.get(PREFIX + name))
                .map(String::strip)
                .filter(not(String::isEmpty));

        List<URI> urls = given.apply("url")
                .map(list -> Splitter.on(',')
                        .trimResults()
                        .splitToStream(list)
                        .map(Config::url)
                        .toList())
                .orElseThrow(() -> invalid("url", "is required, such as grpc://gateway:50051"));
        boolean isAllTls = urls.stream().allMatch(Config::isTls);
        if (!isAllTls && urls.stream().anyMatch(Config::isTls)) {
            throw invalid("url", "mixes grpc:// with grpc+tls://; use one of them");
        }
        Function<String, Optional<File>> pem =
                name -> given.apply(name).map(File::new).map(file -> {
                    if (!isAllTls) {
                        throw invalid(name, "has no effect unless aeroflight.url begins with grpc+tls://");
                    }
                    if (!file.isFile() || !file.canRead()) {
                        throw invalid(name, "names %s, which cannot be read".formatted(file));
                    }
                    return file;
                });
        checkPair(given, "user", "password");
        checkPair(given, "tls.client-certificate", "tls.client-key");
        return new Config(
                urls,
                given.apply("catalog"),
                authorization(given).map(Secret::new),
                pem.apply("tls.trusted-certificates"),
                pem.apply("tls.client-certificate"),
                pem.apply("tls.client-key"),
                converted(given, "split-number", "auto", SessionProperties::splitNumber),
                converted(given, "dynamic-filtering.wait-timeout", "20s", Duration::valueOf),
                converted(given, "dynamic-filtering.max-values", "10000", Config::positive));
    }

    static boolean isTls(URI url) {
        return url.getScheme().equalsIgnoreCase(TLS_SCHEME);
    }

    private static void checkKnown(String name) {
        if (name.startsWith("aerospike.")) {
            throw new TrinoException(
                    CONFIGURATION_INVALID,
                    name
                            + " belongs to the gateway. Give the file that has it to `aeroflight serve --catalog`, and"
                            + " set aeroflight.url here");
        }
        if (NAMES.stream().noneMatch(known -> name.equals(PREFIX + known))) {
            throw new TrinoException(
                    CONFIGURATION_INVALID,
                    "There is no property %s. There are: %s%s"
                            .formatted(name, PREFIX, String.join(", " + PREFIX, NAMES)));
        }
    }

    private static void checkPair(Function<String, Optional<String>> given, String one, String other) {
        if (given.apply(one).isPresent() != given.apply(other).isPresent()) {
            throw invalid(one, "and %s%s must be set together".formatted(PREFIX, other));
        }
    }

    private static Optional<String> authorization(Function<String, Optional<String>> given) {
        Optional<String> basic = given.apply("user")
                .map(user -> user + ":" + given.apply("password").orElseThrow())
                .map(pair -> "Basic " + Base64.getEncoder().encodeToString(pair.getBytes(UTF_8)));
        Optional<String> bearer = given.apply("token").map(token -> "Bearer " + token);
        if (basic.isPresent() && bearer.isPresent()) {
            throw invalid("token", "and aeroflight.user are two ways to log in; keep one");
        }
        return basic.or(() -> bearer);
    }

    private static URI url(String text) {
        // The text is not repeated, in case a password was put in it.
        TrinoException refusal =
                invalid("url", "must be grpc://HOST:PORT or grpc+tls://HOST:PORT, with commas between several");
        Matcher parts = Pattern.compile("(grpc(?:\\+tls)?://[^/@?#]+)/?", Pattern.CASE_INSENSITIVE)
                .matcher(text);
        try {
            return Optional.of(parts)
                    .filter(Matcher::matches)
                    .map(matched -> URI.create(matched.group(1)))
                    .filter(url -> url.getPort() > 0 && url.getPort() <= 0xFFFF)
                    .orElseThrow(() -> refusal);
        } catch (IllegalArgumentException _) {
            throw refusal;
        }
    }

    private static int positive(String text) {
        int number = Integer.parseInt(text);
        checkArgument(number > 0, "it must be at least 1");
        return number;
    }

    private static <T> T converted(
            Function<String, Optional<String>> given, String name, String fallback, Function<String, T> convert) {
        try {
            return convert.apply(given.apply(name).orElse(fallback));
        } catch (IllegalArgumentException | TrinoException e) {
            throw invalid(name, "takes a value such as %s: %s".formatted(fallback, e.getMessage()));
        }
    }

    private static TrinoException invalid(String name, String problem) {
        return new TrinoException(CONFIGURATION_INVALID, PREFIX + name + " " + problem);
    }
}
