package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.INVALID_SESSION_PROPERTY;
import static io.trino.spi.session.PropertyMetadata.stringProperty;
import static java.util.function.Predicate.not;

import com.google.common.primitives.Ints;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.session.PropertyMetadata;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The catalog's session properties, which travel to the gateway as headers of the same name. */
final class SessionProperties {
    private static final String SPLIT_NUMBER = "split_number";
    private static final String SINDEX_NAME = "sindex_name";
    private static final String CLUSTER_USER = "client_policy_user";
    private static final String CLUSTER_PASSWORD = "client_policy_password";
    private static final int MAX_SPLITS = 4096;

    private SessionProperties() {}

    static List<PropertyMetadata<?>> declared(Config config) {
        return List.of(
                stringProperty(
                        SPLIT_NUMBER,
                        "Splits per scan: a number, or auto",
                        config.splitNumber(),
                        SessionProperties::splitNumber,
                        false),
                stringProperty(SINDEX_NAME, "The secondary index to use: index, or table:index", null, false),
                stringProperty(CLUSTER_USER, "The user that logs in to Aerospike", null, false),
                stringProperty(CLUSTER_PASSWORD, "That user's password", null, true));
    }

    static String splitNumber(String text) {
        Integer number = Ints.tryParse(text);
        if (!text.equalsIgnoreCase("auto") && (number == null || number < 1 || number > MAX_SPLITS)) {
            throw new TrinoException(
                    INVALID_SESSION_PROPERTY, "The split number must be auto, or from 1 to " + MAX_SPLITS);
        }
        return text;
    }

    /** The headers of every call. Trino shows session properties to others, so extra credentials serve too. */
    static Map<String, String> login(ConnectorSession session) {
        Map<String, String> headers = new HashMap<>();
        for (String name : List.of(CLUSTER_USER, CLUSTER_PASSWORD)) {
            value(session, name)
                    .or(() -> Optional.ofNullable(
                            session.getIdentity().getExtraCredentials().get(name)))
                    .ifPresent(value -> headers.put(name, value));
        }
        return headers;
    }

    /** The further headers of a scan. */
    static Map<String, String> scan(ConnectorSession session, TableHandle handle) {
        Map<String, String> headers = new HashMap<>(index(session, handle));
        value(session, SPLIT_NUMBER).ifPresent(value -> headers.put(SPLIT_NUMBER, value));
        return headers;
    }

    /** Each table of a join is a query of its own, so a join must say which one has the index. */
    static Map<String, String> index(ConnectorSession session, TableHandle handle) {
        String value = value(session, SINDEX_NAME).orElse("");
        int colon = value.lastIndexOf(':');
        boolean applies = colon < 0
                || handle.table()
                        .filter(table -> table.name().equalsIgnoreCase(value.substring(0, colon)))
                        .isPresent();
        return applies && !value.isEmpty() ? Map.of(SINDEX_NAME, value.substring(colon + 1)) : Map.of();
    }

    private static Optional<String> value(ConnectorSession session, String name) {
        try {
            return Optional.ofNullable(session.getProperty(name, String.class)).filter(not(String::isEmpty));
        } catch (TrinoException e) {
            // Trino looks up functions with a session that belongs to no catalog. A bad value was refused earlier.
            return Optional.empty();
        }
    }
}
