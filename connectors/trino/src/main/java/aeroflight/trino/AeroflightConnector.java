package aeroflight.trino;

import io.trino.plugin.base.classloader.ClassLoaderSafeConnectorMetadata;
import io.trino.plugin.base.classloader.ClassLoaderSafeConnectorPageSinkProvider;
import io.trino.plugin.base.classloader.ClassLoaderSafeConnectorPageSourceProvider;
import io.trino.plugin.base.classloader.ClassLoaderSafeConnectorSplitManager;
import io.trino.plugin.base.classloader.ClassLoaderSafeConnectorTableFunction;
import io.trino.spi.classloader.ThreadContextClassLoader;
import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorMetadata;
import io.trino.spi.connector.ConnectorPageSinkProvider;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplitManager;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.function.table.ConnectorTableFunction;
import io.trino.spi.procedure.Procedure;
import io.trino.spi.session.PropertyMetadata;
import io.trino.spi.transaction.IsolationLevel;
import io.trino.spi.type.TypeManager;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;

/** One catalog: owns the connections, and hands Trino each of the parts. */
final class AeroflightConnector implements Connector {
    /** gRPC and Arrow look for their providers in the thread's class loader. */
    private static final ClassLoader LOADER = AeroflightConnector.class.getClassLoader();

    private final String catalogName;
    private final Config config;
    private final TypeManager typeManager;
    private final ExecutorService executor;
    private final Gateway gateway;
    private final Map<ConnectorTransactionHandle, AeroflightMetadata> transactions = new ConcurrentHashMap<>();

    public record Transaction(UUID id) implements ConnectorTransactionHandle {}

    AeroflightConnector(String catalogName, Config config, TypeManager typeManager) {
        this.catalogName = catalogName;
        this.config = config;
        this.typeManager = typeManager;
        ThreadFactory threads = Thread.ofPlatform()
                .daemon()
                .name("aeroflight-" + catalogName + "-", 0)
                .factory();
        this.executor = Executors.newCachedThreadPool(task -> {
            Thread thread = threads.newThread(task);
            thread.setContextClassLoader(LOADER);
            return thread;
        });
        this.gateway = new Gateway(catalogName, config, executor);
    }

    @Override
    public ConnectorTransactionHandle beginTransaction(
            IsolationLevel isolationLevel, boolean readOnly, boolean autoCommit) {
        IsolationLevel.checkConnectorSupports(IsolationLevel.READ_COMMITTED, isolationLevel);
        Transaction transaction = new Transaction(UUID.randomUUID());
        transactions.put(transaction, new AeroflightMetadata(catalogName, gateway, typeManager));
        return transaction;
    }

    @Override
    public ConnectorMetadata getMetadata(ConnectorSession session, ConnectorTransactionHandle transaction) {
        return new ClassLoaderSafeConnectorMetadata(transactions.get(transaction), LOADER);
    }

    @Override
    public void commit(ConnectorTransactionHandle transaction) {
        transactions.remove(transaction);
    }

    @Override
    public void rollback(ConnectorTransactionHandle transaction) {
        try (var _ = new ThreadContextClassLoader(LOADER)) {
            Optional.ofNullable(transactions.remove(transaction)).ifPresent(AeroflightMetadata::rollback);
        }
    }

    @Override
    public ConnectorSplitManager getSplitManager() {
        return new ClassLoaderSafeConnectorSplitManager(
                new SplitManager(gateway, config, typeManager, executor, transactions::get), LOADER);
    }

    @Override
    public ConnectorPageSourceProvider getPageSourceProvider() {
        return new ClassLoaderSafeConnectorPageSourceProvider(new PageSource.Provider(gateway, executor), LOADER);
    }

    @Override
    public ConnectorPageSinkProvider getPageSinkProvider() {
        return new ClassLoaderSafeConnectorPageSinkProvider(new PageSink.Provider(gateway, executor), LOADER);
    }

    @Override
    public Set<ConnectorTableFunction> getTableFunctions() {
        return Set.of(new ClassLoaderSafeConnectorTableFunction(new QueryFunction(gateway, typeManager), LOADER));
    }

    @Override
    public Set<Procedure> getProcedures() {
        return Set.of(new ExecuteProcedure(gateway).procedure());
    }

    @Override
    public List<PropertyMetadata<?>> getSessionProperties() {
        return SessionProperties.declared(config);
    }

    @Override
    public List<PropertyMetadata<?>> getTableProperties() {
        return Statements.TABLE_PROPERTIES;
    }

    @Override
    public void shutdown() {
        gateway.close();
        executor.shutdownNow();
    }
}
