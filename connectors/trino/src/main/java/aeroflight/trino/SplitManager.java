package aeroflight.trino;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.ConnectorSplitManager;
import io.trino.spi.connector.ConnectorSplitSource;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.DynamicFilterSnapshot;
import io.trino.spi.connector.FixedSplitSource;
import io.trino.spi.predicate.TupleDomain;
import io.trino.spi.type.TypeManager;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.function.Function;
import org.apache.arrow.flight.FlightInfo;
import org.apache.arrow.vector.types.pojo.Field;

/** Sends a scan's SQL once its dynamic filters are known, and makes a split of each endpoint. */
record SplitManager(
        Gateway gateway,
        Config config,
        TypeManager typeManager,
        ExecutorService executor,
        Function<ConnectorTransactionHandle, AeroflightMetadata> transactions)
        implements ConnectorSplitManager {
    @Override
    public ConnectorSplitSource getSplits(
            ConnectorTransactionHandle transaction,
            ConnectorSession session,
            ConnectorTableHandle table,
            Set<ColumnHandle> dynamicFilterColumns,
            Constraint constraint) {
        TableHandle planned = (TableHandle) table;
        boolean joinsOnKey = Column.includesKey(dynamicFilterColumns)
                || transactions.apply(transaction).joinsOnKey(session, planned);
        TableHandle handle = joinsOnKey ? Pushdown.forKeyJoin(planned) : planned;
        return new Source(
                handle.takesFilters() ? config.dynamicFilterWait().toMillis() : 0,
                filter -> CompletableFuture.supplyAsync(
                        () -> plan(session, Pushdown.dynamicFilter(handle, filter, config.dynamicFilterValues())),
                        executor));
    }

    private List<Split> plan(ConnectorSession session, TableHandle handle) {
        if (handle.domains().isNone()) {
            return List.of();
        }
        FlightInfo info = gateway.plan(session, Statements.select(handle), SessionProperties.scan(session, handle));
        checkTypes(handle, info.getSchemaOptional().orElseThrow().getFields());
        return info.getEndpoints().stream()
                .map(endpoint -> new Split(endpoint.getTicket().getBytes(), handle.comparesKeys()))
                .toList();
    }

    /** Bytes are copied without looking at them, so they must have the type that Trino planned for. */
    private void checkTypes(TableHandle handle, List<Field> fields) {
        for (int position = 0; position < handle.columns().size(); position++) {
            Column column = handle.columns().get(position);
            if (position >= fields.size()
                    || !Types.of(fields.get(position), typeManager).equals(column.type())) {
                throw new TrinoException(
                        Errors.AEROFLIGHT_TABLE_CHANGED,
                        "Column %s is no longer %s; run the query again"
                                .formatted(column.name(), column.type().getDisplayName()));
            }
        }
    }

    private static final class Source implements ConnectorSplitSource {
        private final long waitMillis;
        private final Function<TupleDomain<ColumnHandle>, CompletableFuture<List<Split>>> planner;
        private volatile FixedSplitSource splits;

        Source(long waitMillis, Function<TupleDomain<ColumnHandle>, CompletableFuture<List<Split>>> planner) {
            this.waitMillis = waitMillis;
            this.planner = planner;
        }

        @Override
        public long getRequestedDynamicFilterWaitTimeoutMillis() {
            return waitMillis;
        }

        /** The first batch only plans, so that no split is in flight when Trino asks whether we have finished. */
        @Override
        public CompletableFuture<List<ConnectorSplit>> getNextBatch(int maxSize, DynamicFilterSnapshot filter) {
            if (splits != null) {
                return splits.getNextBatch(maxSize, filter);
            }
            return planner.apply(filter.currentPredicate()).handle((found, failure) -> {
                if (failure != null) {
                    throw Errors.translate(failure);
                }
                splits = new FixedSplitSource(found);
                return List.of();
            });
        }

        @Override
        public boolean isFinished() {
            return splits != null && splits.isFinished();
        }

        @Override
        public void close() {}
    }
}
