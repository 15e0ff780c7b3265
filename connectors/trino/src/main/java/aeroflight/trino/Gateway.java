package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;
import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static java.util.Comparator.comparing;

import com.google.common.base.CharMatcher;
import com.google.common.base.Suppliers;
import io.grpc.Metadata;
import io.grpc.stub.AbstractStub;
import io.grpc.stub.MetadataUtils;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorSession;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import org.apache.arrow.flight.CallOption;
import org.apache.arrow.flight.CallOptions;
import org.apache.arrow.flight.FlightCallHeaders;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightEndpoint;
import org.apache.arrow.flight.FlightInfo;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.flight.HeaderCallOption;
import org.apache.arrow.flight.Ticket;
import org.apache.arrow.flight.sql.FlightSqlClient;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.arrow.vector.util.Text;

/** Flight SQL's calls, made for a Trino session. */
final class Gateway implements AutoCloseable {
    private static final String AUTHORIZATION = "authorization";
    private static final String CATALOG = "catalog";
    private static final CharMatcher HEADER_TEXT = CharMatcher.inRange(' ', '~');

    private final String catalogName;
    private final Config config;
    private final BufferAllocator allocator = new RootAllocator();
    private final Replicas replicas;
    private final Supplier<String> catalog = Suppliers.memoize(this::findCatalog);

    /** A replica, and a session on it that no other call shares. */
    record PrivateSession(FlightClient client, CallOption headers) {}

    Gateway(String catalogName, Config config, ExecutorService executor) {
        this.catalogName = catalogName;
        this.config = config;
        this.replicas = new Replicas(config, allocator, executor);
    }

    BufferAllocator allocator() {
        return allocator;
    }

    /** The gateway's catalog that this one shows. */
    String catalog() {
        return catalog.get();
    }

    /** The whole of a small result, each row by column name. */
    List<Map<String, Object>> rows(
            ConnectorSession session, BiFunction<FlightSqlClient, CallOption, FlightInfo> request) {
        return rows(headers(session, Map.of()), request);
    }

    List<Map<String, Object>> rows(ConnectorSession session, String sql) {
        return rows(session, (client, headers) -> client.execute(sql, headers));
    }

    /** A statement's result columns, of which a write has none when it is prepared. The statement does not run. */
    Schema describe(ConnectorSession session, String sql) {
        CallOption headers = headers(session, Map.of());
        return replicas.plan(client -> {
            FlightSqlClient.PreparedStatement prepared = new FlightSqlClient(client).prepare(sql, headers);
            Schema schema = prepared.getResultSetSchema();
            prepared.close(headers);
            return schema;
        });
    }

    FlightInfo plan(ConnectorSession session, String sql, Map<String, String> more) {
        CallOption headers = headers(session, more);
        return replicas.plan(client -> new FlightSqlClient(client).execute(sql, headers));
    }

    /** Opens a ticket and runs {@code start} on it, with another replica if that fails for want of one. */
    <T> T read(byte[] ticket, Function<FlightStream, T> start) {
        CallOption headers = option(Map.of());
        return replicas.carry(client -> start.apply(client.getStream(new Ticket(ticket), headers)));
    }

    /** Runs a statement once, and returns how many rows it changed. */
    long update(ConnectorSession session, String sql, Map<String, String> more) {
        PrivateSession own = openSession(session, more, replicas::plan);
        try {
            return new FlightSqlClient(own.client()).executeUpdate(sql, own.headers());
        } catch (FlightRuntimeException e) {
            // The Java client reports an update's failure as a cancellation, with the true status inside.
            throw Errors.translate(e.getCause() instanceof FlightRuntimeException cause ? cause : e);
        }
    }

    void update(ConnectorSession session, String sql) {
        update(session, sql, Map.of());
    }

    PrivateSession openUpload(ConnectorSession session) {
        return openSession(session, Map.of(), replicas::carry);
    }

    /**
     * A write is never repeated, so the handshake finds a live replica first. Its token also keeps a
     * passed-through USE or SET SESSION from changing the connection that all Trino's users share.
     */
    private PrivateSession openSession(
            ConnectorSession session,
            Map<String, String> more,
            Function<Function<FlightClient, PrivateSession>, PrivateSession> onReplica) {
        CallOption login = option(Map.of());
        return onReplica.apply(client -> {
            AtomicReference<Metadata> reply = new AtomicReference<>();
            client.handshake(login, new CallOptions.GrpcCallOption() {
                @Override
                public <T extends AbstractStub<T>> T wrapStub(T stub) {
                    return stub.withInterceptors(
                            MetadataUtils.newCaptureMetadataInterceptor(reply, new AtomicReference<>()));
                }
            });
            String token = reply.get() == null
                    ? null
                    : reply.get().get(Metadata.Key.of(AUTHORIZATION, Metadata.ASCII_STRING_MARSHALLER));
            if (token == null) {
                throw new TrinoException(
                        Errors.AEROFLIGHT_ERROR,
                        "The handshake gave no token; check that no proxy removes the authorization header");
            }
            Map<String, String> own = new HashMap<>(more);
            own.put(AUTHORIZATION, token);
            return new PrivateSession(client, headers(session, own));
        });
    }

    private List<Map<String, Object>> rows(
            CallOption headers, BiFunction<FlightSqlClient, CallOption, FlightInfo> request) {
        return replicas.plan(client -> {
            List<Map<String, Object>> rows = new ArrayList<>();
            for (FlightEndpoint endpoint :
                    request.apply(new FlightSqlClient(client), headers).getEndpoints()) {
                FlightStream stream = client.getStream(endpoint.getTicket(), headers);
                try {
                    while (stream.next()) {
                        addRows(stream.getRoot(), rows);
                    }
                } finally {
                    release(stream);
                }
            }
            return rows;
        });
    }

    private static void addRows(VectorSchemaRoot batch, List<Map<String, Object>> rows) {
        for (int position = 0; position < batch.getRowCount(); position++) {
            Map<String, Object> row = new HashMap<>();
            for (FieldVector column : batch.getFieldVectors()) {
                Object value = column.getObject(position);
                row.put(column.getName(), value instanceof Text text ? text.toString() : value);
            }
            rows.add(row);
        }
    }

    /** Cancels a stream if it still runs, and frees its buffers. */
    static void release(FlightStream stream) {
        try {
            stream.close();
        } catch (Exception _) {
            // Closing throws the error that ended the stream again, or our own cancellation.
        }
    }

    private String findCatalog() {
        List<String> names = rows(option(Map.of()), (client, headers) -> client.getCatalogs(headers)).stream()
                .map(row -> (String) row.get("catalog_name"))
                .toList();
        String wanted = config.catalog().orElse(names.size() == 1 ? names.getFirst() : catalogName);
        return names.stream()
                .filter(wanted::equalsIgnoreCase)
                .min(comparing(name -> !name.equals(wanted)))
                .orElseThrow(() -> new TrinoException(
                        CONFIGURATION_INVALID,
                        "The gateway shows no catalog %s. Set aeroflight.catalog to one of %s"
                                .formatted(wanted, names)));
    }

    private CallOption headers(ConnectorSession session, Map<String, String> more) {
        Map<String, String> headers = new HashMap<>(SessionProperties.login(session));
        headers.put(CATALOG, catalog());
        headers.put("aeroflight-hidden-columns", "true");
        headers.putAll(more);
        return option(headers);
    }

    private CallOption option(Map<String, String> given) {
        Map<String, String> all = new HashMap<>(given);
        config.authorization().ifPresent(secret -> all.putIfAbsent(AUTHORIZATION, secret.text()));
        FlightCallHeaders headers = new FlightCallHeaders();
        all.forEach((name, value) -> {
            // gRPC would alter any other character, or drop the header and log it.
            if (!HEADER_TEXT.matchesAllOf(value)) {
                throw new TrinoException(
                        NOT_SUPPORTED, name + " travels in a gRPC header, so it can hold only printable ASCII");
            }
            // Some proxies drop headers whose names have underscores.
            headers.insert(name.replace('_', '-'), value);
        });
        return new HeaderCallOption(headers);
    }

    @Override
    public void close() {
        replicas.close();
    }
}
