package aeroflight.trino;

import static java.util.stream.Collectors.toSet;

import com.google.common.collect.Streams;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.type.TypeManager;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;

/** A table or a view, as the gateway describes it. */
record RemoteTable(TableName name, List<Column> columns, ConnectorTableMetadata metadata) {
    private static final String REMARKS = "ARROW:FLIGHT:SQL:REMARKS";
    private static final String HIDDEN = "aeroflight:hidden";
    private static final String KEY = "aeroflight:key";

    static RemoteTable of(TableName name, Schema schema, TypeManager typeManager) {
        List<Column> columns = columns(schema, typeManager);
        List<ColumnMetadata> described = Streams.zip(
                        columns.stream(),
                        schema.getFields().stream(),
                        (column, field) -> ColumnMetadata.builder()
                                .setName(column.name())
                                .setType(column.type())
                                .setHidden(field.getMetadata().containsKey(HIDDEN))
                                .setComment(
                                        Optional.ofNullable(field.getMetadata().get(REMARKS)))
                                .build())
                .toList();
        Optional<String> comment =
                Optional.ofNullable(schema.getCustomMetadata().get(REMARKS));
        return new RemoteTable(name, columns, new ConnectorTableMetadata(name.inTrino(), described, Map.of(), comment));
    }

    /** Trino's names are in lower case. Where two collide, the one that was already so keeps the name. */
    static List<Column> columns(Schema schema, TypeManager typeManager) {
        Set<String> spelled = schema.getFields().stream().map(Field::getName).collect(toSet());
        Set<String> given = new HashSet<>();
        List<Column> columns = new ArrayList<>();
        for (Field field : schema.getFields()) {
            String lower = field.getName().toLowerCase(Locale.ENGLISH);
            String name = lower;
            for (int number = 2;
                    (spelled.contains(name) && !name.equals(field.getName())) || !given.add(name);
                    number++) {
                name = lower + "_" + number;
            }
            columns.add(new Column(
                    name,
                    List.of(field.getName()),
                    Types.of(field, typeManager),
                    field.getMetadata().containsKey(KEY)));
        }
        return List.copyOf(columns);
    }
}
