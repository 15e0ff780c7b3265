package aeroflight.trino;

import static io.trino.spi.session.PropertyMetadata.integerProperty;
import static io.trino.spi.session.PropertyMetadata.stringProperty;
import static java.util.stream.Collectors.joining;

import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.session.PropertyMetadata;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The statements that the connector sends. */
final class Statements {
    static final List<PropertyMetadata<?>> TABLE_PROPERTIES = List.of(
            stringProperty("primary_key", "The column whose value is the record's key", null, false),
            integerProperty("ttl", "Seconds that a new record lives", null, false));

    private Statements() {}

    static String select(TableHandle handle) {
        if (handle.query().isPresent()) {
            return handle.query().get();
        }
        // A key whose type is not declared takes its type from the query, unless it is cast.
        String items = handle.columns().stream()
                .map(column -> column.key()
                        ? "CAST(%s AS %s)".formatted(column.sql(), Types.sql(column.type()))
                        : column.sql())
                .collect(joining(", "));
        String limit = handle.limit().isPresent() ? " LIMIT " + handle.limit().getAsLong() : "";
        return "SELECT " + (items.isEmpty() ? "true" : items) + " FROM "
                + handle.tableName().sql() + where(handle) + limit;
    }

    static String delete(TableHandle handle) {
        return "DELETE FROM " + handle.tableName().sql() + where(handle);
    }

    static String update(TableHandle handle) {
        return "UPDATE " + handle.tableName().sql() + " SET "
                + handle.assignments().orElseThrow() + where(handle);
    }

    static String create(TableName name, ConnectorTableMetadata table, boolean mayExist) {
        String columns = table.getColumns().stream()
                .map(column -> Sql.identifier(column.getName()) + " " + Types.sql(column.getType())
                        + comment(column.getComment()))
                .collect(joining(", "));
        String properties = table.getProperties().entrySet().stream()
                .filter(property -> property.getValue() != null)
                .map(property -> property.getKey() + " = "
                        + Sql.string(property.getValue().toString()))
                .collect(joining(", "));
        return "CREATE TABLE %s%s (%s)%s%s"
                .formatted(
                        mayExist ? "IF NOT EXISTS " : "",
                        name.sql(),
                        columns,
                        comment(table.getComment()),
                        properties.isEmpty() ? "" : " WITH (" + properties + ")");
    }

    static String rename(TableName from, TableName to) {
        return "ALTER TABLE " + from.sql() + " RENAME TO " + to.sql();
    }

    static String drop(TableName name) {
        return "DROP TABLE " + name.sql();
    }

    private static String comment(Optional<String> comment) {
        return comment.map(text -> " COMMENT " + Sql.string(text)).orElse("");
    }

    private static String where(TableHandle handle) {
        if (handle.domains().isNone()) {
            return " WHERE false";
        }
        Stream<String> domains = handle.domains().getDomains().orElseThrow().entrySet().stream()
                .map(entry -> DomainSql.of(entry.getKey(), entry.getValue()).orElseThrow());
        List<String> terms =
                Stream.concat(domains, handle.conditions().stream()).toList();
        return terms.isEmpty() ? "" : " WHERE " + Sql.join("AND", terms);
    }
}
