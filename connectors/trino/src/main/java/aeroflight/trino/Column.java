package aeroflight.trino;

import static java.util.stream.Collectors.joining;

import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.type.RowType;
import io.trino.spi.type.Type;
import java.util.Collection;
import java.util.List;
import java.util.stream.Stream;

/**
 * A column, or a field within one.
 *
 * @param name what Trino calls it
 * @param path the gateway's name for the column, then the names of the fields to follow
 * @param key whether it is the record's key, which equality finds even where it shows as NULL
 */
public record Column(String name, List<String> path, Type type, boolean key) implements ColumnHandle {
    static boolean includesKey(Collection<? extends ColumnHandle> columns) {
        return columns.stream().anyMatch(column -> ((Column) column).key());
    }

    String sql() {
        return path.stream().map(Sql::identifier).collect(joining("."));
    }

    Column field(RowType.Field field) {
        String child = field.getName().orElseThrow();
        return new Column(
                name + "#" + child,
                Stream.concat(path.stream(), Stream.of(child)).toList(),
                field.getType(),
                false);
    }

    @Override
    public String toString() {
        return name;
    }
}
