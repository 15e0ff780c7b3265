package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.AMBIGUOUS_NAME;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toMap;

import io.trino.spi.ErrorType;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.CatalogSchemaName;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.function.LanguageFunction;
import io.trino.spi.statistics.ColumnStatistics;
import io.trino.spi.statistics.DoubleRange;
import io.trino.spi.statistics.Estimate;
import io.trino.spi.statistics.TableStatistics;
import io.trino.spi.type.FixedWidthType;
import io.trino.spi.type.TypeManager;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.channels.Channels;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.arrow.vector.ipc.ReadChannel;
import org.apache.arrow.vector.ipc.message.MessageSerializer;

/** What the gateway says of its schemas, tables and functions. Tables are asked about once a transaction. */
final class RemoteCatalog {
    private final String catalogName;
    private final Gateway gateway;
    private final TypeManager typeManager;
    private final Map<SchemaTableName, RemoteTable> tables = new ConcurrentHashMap<>();
    private final Map<TableName, TableStatistics> statistics = new ConcurrentHashMap<>();

    RemoteCatalog(String catalogName, Gateway gateway, TypeManager typeManager) {
        this.catalogName = catalogName;
        this.gateway = gateway;
        this.typeManager = typeManager;
    }

    List<String> schemas(ConnectorSession session) {
        String catalog = gateway.catalog();
        return gateway.rows(session, (client, headers) -> client.getSchemas(catalog, null, headers)).stream()
                .map(row -> (String) row.get("db_schema_name"))
                .toList();
    }

    List<TableName> tableNames(ConnectorSession session, Optional<String> schema) {
        return listTables(session, schema, Optional.empty(), false).stream()
                .map(RemoteCatalog::name)
                .toList();
    }

    Optional<RemoteTable> table(ConnectorSession session, SchemaTableName name) {
        return Optional.ofNullable(tables.computeIfAbsent(name, _ -> {
            List<RemoteTable> found =
                    listTables(session, Optional.of(name.getSchemaName()), Optional.of(name.getTableName()), true)
                            .stream()
                            .map(this::describe)
                            .toList();
            if (found.size() > 1) {
                throw new TrinoException(
                        AMBIGUOUS_NAME,
                        "%s could be %s, as Trino ignores case. Make a view of one, or use system.query"
                                .formatted(
                                        name,
                                        found.stream()
                                                .map(table -> table.name().sql())
                                                .collect(joining(" or "))));
            }
            return found.isEmpty() ? null : found.getFirst();
        }));
    }

    /** The tables with these names, of which a listing leaves out the ambiguous ones. */
    List<RemoteTable> tables(ConnectorSession session, Set<SchemaTableName> names) {
        List<RemoteTable> found = new ArrayList<>();
        for (SchemaTableName name : names) {
            try {
                table(session, name).ifPresent(found::add);
            } catch (TrinoException e) {
                // One broken view must not hide the tables beside it.
                if (e.getErrorCode().getType() != ErrorType.USER_ERROR) {
                    throw e;
                }
            }
        }
        return found;
    }

    TableStatistics statistics(ConnectorSession session, RemoteTable table) {
        return statistics.computeIfAbsent(table.name(), name -> {
            try {
                return readStatistics(table, gateway.rows(session, "SHOW STATS FOR " + name.sql()));
            } catch (TrinoException e) {
                // A view has none. Any other fault will fail the scan.
                return TableStatistics.empty();
            }
        });
    }

    List<LanguageFunction> functions(ConnectorSession session, String schema, Optional<String> wanted) {
        if (schemas(session).stream().noneMatch(schema::equalsIgnoreCase)) {
            return List.of();
        }
        return gateway.rows(session, "SHOW FUNCTIONS FROM " + Sql.identifier(schema)).stream()
                .filter(row -> wanted.map(((String) row.get("Function"))::equalsIgnoreCase)
                        .orElse(true))
                .map(row -> {
                    String name = Sql.identifier(schema) + "." + Sql.identifier((String) row.get("Function"));
                    String statement = (String) gateway.rows(session, "SHOW CREATE FUNCTION " + name)
                            .getFirst()
                            .get("Create Function");
                    // The caller stands as the owner, so that a function lends no rights.
                    return new LanguageFunction(
                            "(" + row.get("Argument Types") + ")",
                            statement.substring("CREATE ".length()),
                            List.of(new CatalogSchemaName(catalogName, schema)),
                            Optional.of(session.getUser()));
                })
                .toList();
    }

    private List<Map<String, Object>> listTables(
            ConnectorSession session, Optional<String> schema, Optional<String> table, boolean withColumns) {
        String catalog = gateway.catalog();
        return gateway.rows(
                session,
                (client, headers) ->
                        client.getTables(catalog, pattern(schema), pattern(table), null, withColumns, headers));
    }

    private static String pattern(Optional<String> name) {
        return name.map(text -> text.replaceAll("[\\\\%_]", "\\\\$0")).orElse(null);
    }

    private static TableName name(Map<String, Object> row) {
        return new TableName((String) row.get("db_schema_name"), (String) row.get("table_name"));
    }

    private RemoteTable describe(Map<String, Object> row) {
        try (ReadChannel channel =
                new ReadChannel(Channels.newChannel(new ByteArrayInputStream((byte[]) row.get("table_schema"))))) {
            return RemoteTable.of(name(row), MessageSerializer.deserializeSchema(channel), typeManager);
        } catch (IOException e) {
            throw Errors.translate(e);
        }
    }

    private static TableStatistics readStatistics(RemoteTable table, List<Map<String, Object>> rows) {
        Map<String, Column> columns =
                table.columns().stream().collect(toMap(column -> column.path().getFirst(), column -> column));
        TableStatistics.Builder statistics = TableStatistics.builder();
        for (Map<String, Object> row : rows) {
            if (row.get("column_name") == null) {
                statistics.setRowCount(estimate(row.get("row_count")));
            } else if (columns.get(row.get("column_name")) instanceof Column column) {
                ColumnStatistics.Builder each = ColumnStatistics.builder()
                        .setDataSize(
                                column.type() instanceof FixedWidthType
                                        ? Estimate.unknown()
                                        : estimate(row.get("data_size")))
                        .setDistinctValuesCount(estimate(row.get("distinct_values_count")))
                        .setNullsFraction(estimate(row.get("nulls_fraction")));
                if (row.get("low_value") instanceof String low && row.get("high_value") instanceof String high) {
                    each.setRange(new DoubleRange(Double.parseDouble(low), Double.parseDouble(high)));
                }
                statistics.setColumnStatistics(column, each.build());
            }
        }
        return statistics.build();
    }

    private static Estimate estimate(Object value) {
        return value instanceof Double number && Double.isFinite(number) ? Estimate.of(number) : Estimate.unknown();
    }
}
