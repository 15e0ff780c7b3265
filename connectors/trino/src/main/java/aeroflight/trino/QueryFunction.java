package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.INVALID_FUNCTION_ARGUMENT;

import io.airlift.slice.Slice;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorAccessControl;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.function.table.AbstractConnectorTableFunction;
import io.trino.spi.function.table.Argument;
import io.trino.spi.function.table.Descriptor;
import io.trino.spi.function.table.ReturnTypeSpecification;
import io.trino.spi.function.table.ScalarArgument;
import io.trino.spi.function.table.ScalarArgumentSpecification;
import io.trino.spi.function.table.TableFunctionAnalysis;
import io.trino.spi.type.TypeManager;
import io.trino.spi.type.VarcharType;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** {@code TABLE(system.query('...'))}: any statement with a result, run by the gateway. */
final class QueryFunction extends AbstractConnectorTableFunction {
    private static final String ARGUMENT = "QUERY";

    private final Gateway gateway;
    private final TypeManager typeManager;

    QueryFunction(Gateway gateway, TypeManager typeManager) {
        super(
                "system",
                "query",
                List.of(ScalarArgumentSpecification.builder()
                        .name(ARGUMENT)
                        .type(VarcharType.VARCHAR)
                        .build()),
                ReturnTypeSpecification.GenericTable.GENERIC_TABLE,
                "Runs a query in the Aeroflight gateway");
        this.gateway = gateway;
        this.typeManager = typeManager;
    }

    @Override
    public TableFunctionAnalysis analyze(
            ConnectorSession session,
            ConnectorTransactionHandle transaction,
            Map<String, Argument> arguments,
            ConnectorAccessControl accessControl) {
        if (!(((ScalarArgument) arguments.get(ARGUMENT)).getValue() instanceof Slice text)) {
            throw new TrinoException(INVALID_FUNCTION_ARGUMENT, "The query cannot be null");
        }
        List<Column> columns = RemoteTable.columns(gateway.describe(session, text.toStringUtf8()), typeManager);
        if (columns.isEmpty()) {
            throw new TrinoException(
                    INVALID_FUNCTION_ARGUMENT, "The statement has no result; run it with CALL system.execute('...')");
        }
        return TableFunctionAnalysis.builder()
                .returnedType(Descriptor.descriptor(
                        columns.stream().map(Column::name).toList(),
                        columns.stream().map(Column::type).toList()))
                .handle(TableHandle.of(Optional.empty(), Optional.of(text.toStringUtf8()), columns))
                .build();
    }
}
