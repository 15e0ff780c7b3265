package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;

import io.trino.spi.Page;
import io.trino.spi.TrinoException;
import io.trino.spi.block.Block;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.ConnectorTableCredentials;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.connector.DynamicFilter;
import io.trino.spi.connector.MemoryContext;
import io.trino.spi.connector.SourcePage;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.vector.VectorSchemaRoot;

/** Reads one split. It waits for the gateway on another thread, and converts on Trino's own. */
final class PageSource implements ConnectorPageSource {
    /** Flight keeps this many batches waiting, besides the one that is being read. */
    private static final int PREFETCHED_BATCHES = 5;

    private final Executor executor;
    private final Split split;
    private final List<Column> sent;
    /** Where each column that Trino wants is among those sent. */
    private final int[] positions;

    private final MemoryContext memory;
    private final AtomicLong readNanos = new AtomicLong();

    private volatile FlightStream stream;
    private volatile boolean closed;
    /** Whether the stream has a batch loaded, as opposed to having ended. */
    private CompletableFuture<Boolean> loaded;

    private boolean finished;
    private long bytes;

    record Provider(Gateway gateway, Executor executor) implements ConnectorPageSourceProvider {
        @Override
        public ConnectorPageSource createPageSource(
                ConnectorTransactionHandle transaction,
                ConnectorSession session,
                ConnectorSplit split,
                ConnectorTableHandle table,
                Optional<ConnectorTableCredentials> credentials,
                List<ColumnHandle> columns,
                DynamicFilter dynamicFilter,
                MemoryContext memory) {
            return new PageSource(
                    this,
                    (Split) split,
                    (TableHandle) table,
                    columns.stream().map(Column.class::cast).toList(),
                    memory);
        }
    }

    private PageSource(Provider provider, Split split, TableHandle table, List<Column> columns, MemoryContext memory) {
        this.executor = provider.executor();
        this.split = split;
        this.sent = table.columns();
        this.positions = columns.stream().mapToInt(sent::indexOf).toArray();
        this.memory = memory;
        this.loaded = inBackground(() -> provider.gateway().read(split.ticket(), this::start));
    }

    /** Until its first row a split may start again on another replica. After that a failure is the query's. */
    private boolean start(FlightStream opened) {
        Optional.ofNullable(stream).ifPresent(Gateway::release);
        stream = opened;
        return !closed && loadNext();
    }

    /** Empty batches only keep the stream alive. */
    private boolean loadNext() {
        while (stream.next()) {
            if (stream.getRoot().getRowCount() > 0) {
                return true;
            }
        }
        return false;
    }

    private CompletableFuture<Boolean> inBackground(BooleanSupplier load) {
        return CompletableFuture.supplyAsync(
                () -> {
                    long started = System.nanoTime();
                    try {
                        return load.getAsBoolean();
                    } finally {
                        readNanos.addAndGet(System.nanoTime() - started);
                    }
                },
                executor);
    }

    @Override
    public CompletableFuture<?> isBlocked() {
        // A copy, since Trino may cancel what it is given.
        return loaded.isDone() ? NOT_BLOCKED : loaded.handle((_, _) -> null);
    }

    @Override
    public SourcePage getNextSourcePage() {
        if (isFinished() || !loaded.isDone()) {
            return null;
        }
        try {
            finished = !loaded.join();
        } catch (CompletionException e) {
            throw Errors.translate(e);
        }
        if (finished) {
            return null;
        }
        Page page = convert(stream.getRoot());
        loaded = inBackground(this::loadNext);
        bytes += page.getSizeInBytes();
        memory.setBytes(page.getSizeInBytes() * (PREFETCHED_BATCHES + 1));
        return SourcePage.create(page);
    }

    private Page convert(VectorSchemaRoot batch) {
        for (int position = 0; split.comparesKeys() && position < sent.size(); position++) {
            if (sent.get(position).key() && batch.getVector(position).getNullCount() > 0) {
                throw new TrinoException(
                        NOT_SUPPORTED,
                        ("Trino has to compare %s itself here, but some records do not store their key and would be"
                            + " missed. Compare a bin instead, or run the query in the gateway with system.query")
                                .formatted(sent.get(position).name()));
            }
        }
        Block[] blocks = new Block[positions.length];
        Arrays.setAll(
                blocks,
                channel ->
                        ArrowToBlock.convert(sent.get(positions[channel]).type(), batch.getVector(positions[channel])));
        return new Page(batch.getRowCount(), blocks);
    }

    @Override
    public boolean isFinished() {
        return finished || closed;
    }

    @Override
    public long getCompletedBytes() {
        return bytes;
    }

    @Override
    public long getReadTimeNanos() {
        return readNanos.get();
    }

    /** Cancelling wakes the background read and stops the gateway's scan. */
    @Override
    public void close() {
        if (closed) {
            return;
        }
        closed = true;
        if (stream != null && !finished) {
            stream.cancel("Trino needs no more rows", null);
        }
        loaded.whenCompleteAsync((_, _) -> Optional.ofNullable(stream).ifPresent(Gateway::release), executor);
        memory.setBytes(0);
    }
}
