package aeroflight.trino;

import com.google.common.base.Ascii;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.function.table.ConnectorTableFunctionHandle;
import io.trino.spi.predicate.TupleDomain;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * A table or a passed-through query, and what has been pushed down to it.
 *
 * @param query the text to send unchanged, when there is no table
 * @param columns the columns of the gateway's result, in order
 * @param conditions further filters, as SQL
 * @param comparesKeys whether Trino itself tests keys for equality, and so must see every one
 * @param assignments the SET clause, when this is an UPDATE
 */
public record TableHandle(
        Optional<TableName> table,
        Optional<String> query,
        List<Column> columns,
        TupleDomain<Column> domains,
        List<String> conditions,
        boolean comparesKeys,
        OptionalLong limit,
        Optional<String> assignments)
        implements ConnectorTableHandle, ConnectorTableFunctionHandle {
    static TableHandle of(Optional<TableName> table, Optional<String> query, List<Column> columns) {
        return new TableHandle(
                table, query, columns, TupleDomain.all(), List.of(), false, OptionalLong.empty(), Optional.empty());
    }

    TableName tableName() {
        return table.orElseThrow();
    }

    /** Whether a further filter would mean the same in the gateway as it does in Trino. */
    boolean takesFilters() {
        return table.isPresent() && limit.isEmpty();
    }

    TableHandle withColumns(List<Column> columns) {
        return new TableHandle(table, query, columns, domains, conditions, comparesKeys, limit, assignments);
    }

    TableHandle withFilter(TupleDomain<Column> domains, List<String> conditions, boolean comparesKeys) {
        return new TableHandle(table, query, columns, domains, conditions, comparesKeys, limit, assignments);
    }

    TableHandle withLimit(long limit) {
        return new TableHandle(
                table, query, columns, domains, conditions, comparesKeys, OptionalLong.of(limit), assignments);
    }

    TableHandle withAssignments(String assignments) {
        return new TableHandle(
                table, query, columns, domains, conditions, comparesKeys, limit, Optional.of(assignments));
    }

    /** What EXPLAIN shows. */
    @Override
    public String toString() {
        return Ascii.truncate(Statements.select(this), 1000, "...");
    }
}
