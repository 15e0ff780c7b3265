package aeroflight.trino;

import static com.google.common.collect.ImmutableMap.toImmutableMap;
import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static java.util.function.Predicate.not;

import io.airlift.slice.Slice;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorMergeTableHandle;
import io.trino.spi.connector.ConnectorMetadata;
import io.trino.spi.connector.ConnectorOutputMetadata;
import io.trino.spi.connector.ConnectorOutputTableHandle;
import io.trino.spi.connector.ConnectorResolvedIndex;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTableLayout;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.connector.ConnectorTableVersion;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.LimitApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.connector.RelationColumnsMetadata;
import io.trino.spi.connector.RetryMode;
import io.trino.spi.connector.RowChangeParadigm;
import io.trino.spi.connector.SaveMode;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.connector.TableFunctionApplicationResult;
import io.trino.spi.connector.TableNotFoundException;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.function.LanguageFunction;
import io.trino.spi.function.SchemaFunctionName;
import io.trino.spi.function.table.ConnectorTableFunctionHandle;
import io.trino.spi.predicate.TupleDomain;
import io.trino.spi.statistics.ComputedStatistics;
import io.trino.spi.statistics.TableStatistics;
import io.trino.spi.type.BigintType;
import io.trino.spi.type.Type;
import io.trino.spi.type.TypeManager;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.UnaryOperator;

/** Answers Trino's planner for one transaction. */
final class AeroflightMetadata implements ConnectorMetadata {
    private static final String STAGING_PREFIX = "tmp_trino_";
    private static final Column ROW_ID = new Column("$row_id", List.of("$row_id"), BigintType.BIGINT, false);

    private final Gateway gateway;
    private final TypeManager typeManager;
    private final RemoteCatalog catalog;
    private final AtomicReference<Runnable> undo = new AtomicReference<>();
    private final Set<KeyJoin> keyJoins = ConcurrentHashMap.newKeySet();

    private record KeyJoin(String queryId, Optional<TableName> table) {}

    AeroflightMetadata(String catalogName, Gateway gateway, TypeManager typeManager) {
        this.gateway = gateway;
        this.typeManager = typeManager;
        this.catalog = new RemoteCatalog(catalogName, gateway, typeManager);
    }

    @Override
    public List<String> listSchemaNames(ConnectorSession session) {
        return catalog.schemas(session);
    }

    @Override
    public List<SchemaTableName> listTables(ConnectorSession session, Optional<String> schema) {
        return catalog.tableNames(session, schema).stream()
                .map(TableName::inTrino)
                .distinct()
                .toList();
    }

    @Override
    public Iterator<RelationColumnsMetadata> streamRelationColumns(
            ConnectorSession session, Optional<String> schema, UnaryOperator<Set<SchemaTableName>> filter) {
        return catalog.tables(session, filter.apply(Set.copyOf(listTables(session, schema)))).stream()
                .map(table -> RelationColumnsMetadata.forTable(
                        table.name().inTrino(), table.metadata().getColumns()))
                .iterator();
    }

    @Override
    public ConnectorTableHandle getTableHandle(
            ConnectorSession session,
            SchemaTableName name,
            Optional<ConnectorTableVersion> startVersion,
            Optional<ConnectorTableVersion> endVersion) {
        if (startVersion.isPresent() || endVersion.isPresent()) {
            throw new TrinoException(NOT_SUPPORTED, "This connector does not support versioned tables");
        }
        return catalog.table(session, name)
                .map(table -> TableHandle.of(Optional.of(table.name()), Optional.empty(), table.columns()))
                .orElse(null);
    }

    @Override
    public ConnectorTableMetadata getTableMetadata(ConnectorSession session, ConnectorTableHandle table) {
        return remote(session, table).metadata();
    }

    @Override
    public Map<String, ColumnHandle> getColumnHandles(ConnectorSession session, ConnectorTableHandle table) {
        return remote(session, table).columns().stream().collect(toImmutableMap(Column::name, column -> column));
    }

    @Override
    public ColumnMetadata getColumnMetadata(ConnectorSession session, ConnectorTableHandle table, ColumnHandle handle) {
        RemoteTable remote = remote(session, table);
        Column column = (Column) handle;
        int position = remote.columns().indexOf(column);
        return position < 0
                ? new ColumnMetadata(column.name(), column.type())
                : remote.metadata().getColumns().get(position);
    }

    @Override
    public TableStatistics getTableStatistics(ConnectorSession session, ConnectorTableHandle table) {
        return ((TableHandle) table).table().isPresent()
                ? catalog.statistics(session, remote(session, table))
                : TableStatistics.empty();
    }

    @Override
    public Optional<ConstraintApplicationResult<ConnectorTableHandle>> applyFilter(
            ConnectorSession session, ConnectorTableHandle table, Constraint constraint) {
        return Pushdown.filter((TableHandle) table, constraint);
    }

    @Override
    public Optional<ProjectionApplicationResult<ConnectorTableHandle>> applyProjection(
            ConnectorSession session,
            ConnectorTableHandle table,
            List<ConnectorExpression> projections,
            Map<String, ColumnHandle> assignments) {
        return Pushdown.project((TableHandle) table, projections, assignments);
    }

    @Override
    public Optional<LimitApplicationResult<ConnectorTableHandle>> applyLimit(
            ConnectorSession session, ConnectorTableHandle table, long limit) {
        return Pushdown.limit((TableHandle) table, limit);
    }

    /** We offer no index joins, but Trino's asking is its only sign of which columns it joins on. */
    @Override
    public Optional<ConnectorResolvedIndex> resolveIndex(
            ConnectorSession session,
            ConnectorTableHandle table,
            Set<ColumnHandle> joinColumns,
            Set<ColumnHandle> outputColumns,
            TupleDomain<ColumnHandle> domains) {
        if (Column.includesKey(joinColumns)) {
            keyJoins.add(new KeyJoin(session.getQueryId(), ((TableHandle) table).table()));
        }
        return Optional.empty();
    }

    boolean joinsOnKey(ConnectorSession session, TableHandle table) {
        return keyJoins.contains(new KeyJoin(session.getQueryId(), table.table()));
    }

    @Override
    public Optional<TableFunctionApplicationResult<ConnectorTableHandle>> applyTableFunction(
            ConnectorSession session, ConnectorTableFunctionHandle function) {
        TableHandle handle = (TableHandle) function;
        return Optional.of(new TableFunctionApplicationResult<>(handle, List.copyOf(handle.columns())));
    }

    @Override
    public Collection<LanguageFunction> listLanguageFunctions(ConnectorSession session, String schema) {
        return catalog.functions(session, schema, Optional.empty());
    }

    @Override
    public Collection<LanguageFunction> getLanguageFunctions(ConnectorSession session, SchemaFunctionName name) {
        return catalog.functions(session, name.schemaName(), Optional.of(name.functionName()));
    }

    @Override
    public Optional<Type> getSupportedType(ConnectorSession session, Map<String, Object> tableProperties, Type type) {
        return Optional.of(Types.stored(type, typeManager)).filter(not(type::equals));
    }

    @Override
    public void createTable(ConnectorSession session, ConnectorTableMetadata table, SaveMode saveMode) {
        checkNotReplacing(saveMode == SaveMode.REPLACE);
        gateway.update(session, Statements.create(name(table.getTable()), table, saveMode == SaveMode.IGNORE));
    }

    /** The table fills under another name, so that nobody reads half of it. */
    @Override
    public ConnectorOutputTableHandle beginCreateTable(
            ConnectorSession session,
            ConnectorTableMetadata table,
            Optional<ConnectorTableLayout> layout,
            RetryMode retryMode,
            boolean replace) {
        checkNotReplacing(replace);
        checkNoRetries(retryMode);
        TableName name = name(table.getTable());
        TableName staging = new TableName(name.schema(), STAGING_PREFIX + session.getQueryId());
        // It starts under its own name all the same, since its set is named after that.
        gateway.update(session, Statements.create(name, table, false));
        undo.set(() -> gateway.update(session, Statements.drop(name)));
        gateway.update(session, Statements.rename(name, staging));
        undo.set(() -> gateway.update(session, Statements.drop(staging)));
        List<Column> columns = table.getColumns().stream()
                .map(column -> new Column(column.getName(), List.of(column.getName()), column.getType(), false))
                .toList();
        return new WriteHandle(staging, columns, Optional.of(name));
    }

    @Override
    public Optional<ConnectorOutputMetadata> finishCreateTable(
            ConnectorSession session,
            ConnectorOutputTableHandle table,
            Collection<Slice> fragments,
            Collection<ComputedStatistics> statistics) {
        WriteHandle handle = (WriteHandle) table;
        gateway.update(
                session, Statements.rename(handle.table(), handle.finalName().orElseThrow()));
        undo.set(null);
        return Optional.empty();
    }

    void rollback() {
        Optional.ofNullable(undo.getAndSet(null)).ifPresent(Runnable::run);
    }

    @Override
    public boolean supportsMissingColumnsOnInsert() {
        return true;
    }

    @Override
    public ConnectorInsertTableHandle beginInsert(
            ConnectorSession session, ConnectorTableHandle table, List<ColumnHandle> columns, RetryMode retryMode) {
        checkNoRetries(retryMode);
        return new WriteHandle(
                ((TableHandle) table).tableName(),
                columns.stream().map(Column.class::cast).toList(),
                Optional.empty());
    }

    @Override
    public Optional<ConnectorOutputMetadata> finishInsert(
            ConnectorSession session,
            ConnectorInsertTableHandle table,
            List<ConnectorTableHandle> sources,
            Collection<Slice> fragments,
            Collection<ComputedStatistics> statistics) {
        return Optional.empty();
    }

    @Override
    public void dropTable(ConnectorSession session, ConnectorTableHandle table) {
        gateway.update(session, Statements.drop(((TableHandle) table).tableName()));
    }

    @Override
    public void truncateTable(ConnectorSession session, ConnectorTableHandle table) {
        gateway.update(
                session, "TRUNCATE TABLE " + ((TableHandle) table).tableName().sql());
    }

    @Override
    public void renameTable(ConnectorSession session, ConnectorTableHandle table, SchemaTableName newName) {
        gateway.update(session, Statements.rename(((TableHandle) table).tableName(), name(newName)));
    }

    @Override
    public Optional<ConnectorTableHandle> applyDelete(ConnectorSession session, ConnectorTableHandle table) {
        return Optional.of(table).filter(_ -> ((TableHandle) table).takesFilters());
    }

    @Override
    public OptionalLong executeDelete(ConnectorSession session, ConnectorTableHandle table) {
        TableHandle handle = (TableHandle) table;
        return OptionalLong.of(
                gateway.update(session, Statements.delete(handle), SessionProperties.index(session, handle)));
    }

    @Override
    public Optional<ConnectorTableHandle> applyUpdate(
            ConnectorSession session, ConnectorTableHandle table, Map<ColumnHandle, Constant> values) {
        TableHandle handle = (TableHandle) table;
        List<String> assignments = values.entrySet().stream()
                .flatMap(entry ->
                        Sql.literal(entry.getValue().getType(), entry.getValue().getValue())
                                .map(value -> ((Column) entry.getKey()).sql() + " = " + value)
                                .stream())
                .toList();
        boolean isWhole = handle.takesFilters() && assignments.size() == values.size();
        return isWhole ? Optional.of(handle.withAssignments(String.join(", ", assignments))) : Optional.empty();
    }

    @Override
    public OptionalLong executeUpdate(ConnectorSession session, ConnectorTableHandle table) {
        TableHandle handle = (TableHandle) table;
        return OptionalLong.of(
                gateway.update(session, Statements.update(handle), SessionProperties.index(session, handle)));
    }

    /** Trino plans each DELETE as a merge before it offers it whole. */
    @Override
    public ColumnHandle getMergeRowIdColumnHandle(ConnectorSession session, ConnectorTableHandle table) {
        return ROW_ID;
    }

    @Override
    public RowChangeParadigm getRowChangeParadigm(ConnectorSession session, ConnectorTableHandle table) {
        return RowChangeParadigm.CHANGE_ONLY_UPDATED_COLUMNS;
    }

    @Override
    public ConnectorMergeTableHandle beginMerge(
            ConnectorSession session,
            ConnectorTableHandle table,
            Map<Integer, Collection<ColumnHandle>> updatedColumns,
            RetryMode retryMode) {
        throw new TrinoException(
                NOT_SUPPORTED,
                "Trino cannot hand this change to the gateway whole. Send it with CALL system.execute('...')");
    }

    private RemoteTable remote(ConnectorSession session, ConnectorTableHandle table) {
        TableHandle handle = (TableHandle) table;
        if (handle.table().isEmpty()) {
            List<ColumnMetadata> columns = handle.columns().stream()
                    .map(column -> new ColumnMetadata(column.name(), column.type()))
                    .toList();
            TableName name = new TableName("system", "query");
            return new RemoteTable(name, handle.columns(), new ConnectorTableMetadata(name.inTrino(), columns));
        }
        SchemaTableName name = handle.tableName().inTrino();
        return catalog.table(session, name).orElseThrow(() -> new TableNotFoundException(name));
    }

    private static TableName name(SchemaTableName name) {
        return new TableName(name.getSchemaName(), name.getTableName());
    }

    private static void checkNotReplacing(boolean replace) {
        if (replace) {
            throw new TrinoException(
                    NOT_SUPPORTED, "This connector does not support replacing tables; drop the old one first");
        }
    }

    private static void checkNoRetries(RetryMode retryMode) {
        if (retryMode != RetryMode.NO_RETRIES) {
            throw new TrinoException(
                    NOT_SUPPORTED, "A retried write could store rows twice; SET SESSION retry_policy = 'NONE' first");
        }
    }
}
