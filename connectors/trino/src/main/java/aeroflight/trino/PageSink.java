package aeroflight.trino;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.Any;
import io.airlift.slice.Slice;
import io.trino.spi.Page;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorOutputTableHandle;
import io.trino.spi.connector.ConnectorPageSink;
import io.trino.spi.connector.ConnectorPageSinkId;
import io.trino.spi.connector.ConnectorPageSinkProvider;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorTableCredentials;
import io.trino.spi.connector.ConnectorTransactionHandle;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.PutResult;
import org.apache.arrow.flight.grpc.StatusUtils;
import org.apache.arrow.flight.sql.impl.FlightSql.CommandStatementIngest;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.Schema;

/** Appends one writer's pages to a table, as one bulk ingest. */
final class PageSink implements ConnectorPageSink {
    /** Far below the largest message that the gateway takes. */
    private static final long BATCH_BYTES = 2 << 20;

    private static final long POLL_MILLIS = 2;

    private final Gateway gateway;
    private final Executor executor;
    private final ConnectorSession session;
    private final WriteHandle table;
    /** Completes when the gateway has answered, which it does early only with an error. */
    private final CompletableFuture<Void> outcome = new CompletableFuture<>();

    /** Each step runs after the one before it, so only one thread at a time uses the upload. */
    private CompletableFuture<Void> steps = CompletableFuture.completedFuture(null);

    private volatile long bytes;
    private VectorSchemaRoot batch;
    private FlightClient.ClientStreamListener upload;

    record Provider(Gateway gateway, Executor executor) implements ConnectorPageSinkProvider {
        @Override
        public ConnectorPageSink createPageSink(
                ConnectorTransactionHandle transaction,
                ConnectorSession session,
                ConnectorOutputTableHandle table,
                Optional<ConnectorTableCredentials> credentials,
                ConnectorPageSinkId id) {
            return new PageSink(this, session, (WriteHandle) table);
        }

        @Override
        public ConnectorPageSink createPageSink(
                ConnectorTransactionHandle transaction,
                ConnectorSession session,
                ConnectorInsertTableHandle table,
                Optional<ConnectorTableCredentials> credentials,
                ConnectorPageSinkId id) {
            return new PageSink(this, session, (WriteHandle) table);
        }
    }

    private PageSink(Provider provider, ConnectorSession session, WriteHandle table) {
        this.gateway = provider.gateway();
        this.executor = provider.executor();
        this.session = session;
        this.table = table;
    }

    @Override
    public CompletableFuture<?> appendPage(Page page) {
        return then(() -> send(page));
    }

    @Override
    public CompletableFuture<Collection<Slice>> finish() {
        CompletableFuture<Void> stored = then(() -> {
            if (upload != null) {
                upload.completed();
                outcome.join();
                batch.close();
            }
        });
        return stored.thenApply(_ -> List.of());
    }

    @Override
    public synchronized void abort() {
        CancellationException reason = new CancellationException("Trino abandoned the write");
        outcome.completeExceptionally(reason);
        steps.whenCompleteAsync(
                (_, _) -> {
                    if (upload != null) {
                        batch.close();
                        upload.error(reason);
                    }
                },
                executor);
    }

    @Override
    public long getCompletedBytes() {
        return bytes;
    }

    private synchronized CompletableFuture<Void> then(Runnable step) {
        steps = steps.thenRunAsync(
                () -> {
                    try {
                        step.run();
                    } catch (RuntimeException e) {
                        throw Errors.translate(e);
                    }
                },
                executor);
        return steps.copy();
    }

    private void send(Page page) {
        int rows = page.getPositionCount();
        if (rows > 1 && page.getSizeInBytes() > BATCH_BYTES) {
            send(page.getRegion(0, rows / 2));
            send(page.getRegion(rows / 2, rows - rows / 2));
            return;
        }
        if (upload == null) {
            open();
        }
        BlockToArrow.fill(batch, table.columns(), page);
        // Flight's own wait for room spins, and its client has no callback for it.
        while (!upload.isReady() && !outcome.isDone()) {
            LockSupport.parkNanos(MILLISECONDS.toNanos(POLL_MILLIS));
        }
        if (outcome.isDone()) {
            outcome.join();
            throw new TrinoException(
                    Errors.AEROFLIGHT_ERROR, "The gateway ended the upload before it had all the rows");
        }
        upload.putNext();
        bytes += page.getSizeInBytes();
    }

    private void open() {
        CommandStatementIngest command = CommandStatementIngest.newBuilder()
                .setCatalog(gateway.catalog())
                .setSchema(table.table().schema())
                .setTable(table.table().name())
                .setTableDefinitionOptions(CommandStatementIngest.TableDefinitionOptions.newBuilder()
                        .setIfNotExist(
                                CommandStatementIngest.TableDefinitionOptions.TableNotExistOption
                                        .TABLE_NOT_EXIST_OPTION_FAIL)
                        .setIfExists(
                                CommandStatementIngest.TableDefinitionOptions.TableExistsOption
                                        .TABLE_EXISTS_OPTION_APPEND))
                .build();
        Gateway.PrivateSession own = gateway.openUpload(session);
        Schema schema = new Schema(table.columns().stream()
                .map(column -> Types.arrow(column.path().getFirst(), column.type()))
                .toList());
        batch = VectorSchemaRoot.create(schema, gateway.allocator());
        upload = own.client()
                .startPut(
                        FlightDescriptor.command(Any.pack(command).toByteArray()),
                        batch,
                        new Answer(outcome),
                        own.headers());
    }

    private record Answer(CompletableFuture<Void> outcome) implements FlightClient.PutListener {
        @Override
        public void getResult() {
            outcome.join();
        }

        @Override
        public void onNext(PutResult result) {}

        @Override
        public void onError(Throwable failure) {
            outcome.completeExceptionally(StatusUtils.fromThrowable(failure));
        }

        @Override
        public void onCompleted() {
            outcome.complete(null);
        }

        @Override
        public boolean isCancelled() {
            return outcome.isDone();
        }
    }
}
