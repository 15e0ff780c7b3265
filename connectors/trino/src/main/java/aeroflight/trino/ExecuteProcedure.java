package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.INVALID_PROCEDURE_ARGUMENT;

import io.trino.spi.TrinoException;
import io.trino.spi.classloader.ThreadContextClassLoader;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.procedure.Procedure;
import io.trino.spi.type.VarcharType;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.List;

/** {@code CALL system.execute('...')}: any statement without a result, run by the gateway. */
record ExecuteProcedure(Gateway gateway) {
    Procedure procedure() {
        try {
            MethodHandle execute = MethodHandles.lookup()
                    .bind(this, "execute", MethodType.methodType(void.class, ConnectorSession.class, String.class));
            return new Procedure(
                    "system", "execute", List.of(new Procedure.Argument("QUERY", VarcharType.VARCHAR)), execute);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    void execute(ConnectorSession session, String sql) {
        if (sql == null) {
            throw new TrinoException(INVALID_PROCEDURE_ARGUMENT, "The statement cannot be null");
        }
        try (var _ = new ThreadContextClassLoader(getClass().getClassLoader())) {
            gateway.update(session, sql);
        }
    }
}
