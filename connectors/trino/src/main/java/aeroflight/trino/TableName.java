package aeroflight.trino;

import io.trino.spi.connector.SchemaTableName;

/** A table's name in the gateway's own spelling. Trino knows it in lower case. */
public record TableName(String schema, String name) {
    String sql() {
        return Sql.identifier(schema) + "." + Sql.identifier(name);
    }

    SchemaTableName inTrino() {
        return new SchemaTableName(schema, name);
    }
}
