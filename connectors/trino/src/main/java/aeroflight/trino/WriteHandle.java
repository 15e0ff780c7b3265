package aeroflight.trino;

import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorOutputTableHandle;
import java.util.List;
import java.util.Optional;

/**
 * Where rows are to go.
 *
 * @param finalName what the table is renamed to once it is full, for CREATE TABLE AS
 */
public record WriteHandle(TableName table, List<Column> columns, Optional<TableName> finalName)
        implements ConnectorInsertTableHandle, ConnectorOutputTableHandle {}
