import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledIfSystemProperty;

/** DatabaseMetaData. */
class MetadataTest extends Gateway {
    /** Methods that the driver refuses by itself, without a call to the server. */
    private static final List<String> NOT_IN_THE_DRIVER = List.of(
            "deletesAreDetected", "insertsAreDetected", "othersDeletesAreVisible", "othersInsertsAreVisible",
            "othersUpdatesAreVisible", "ownDeletesAreVisible", "ownInsertsAreVisible", "ownUpdatesAreVisible",
            "supportsResultSetHoldability", "updatesAreDetected");

    @Test
    void everyMethodAnswers() throws Exception {
        close();
        connection = connect("&user=anyone&password=anything");
        DatabaseMetaData metadata = connection.getMetaData();
        Map<String, Throwable> failures = new TreeMap<>();
        for (Method method : DatabaseMetaData.class.getDeclaredMethods()) {
            try {
                Object[] arguments = Arrays.stream(method.getParameterTypes()).map(type -> sample(method, type)).toArray();
                Object answer = method.invoke(metadata, arguments);
                assertNotNull(answer, method.getName());
                if (answer instanceof ResultSet result) {
                    rows(result);
                }
            } catch (InvocationTargetException error) {
                failures.put(method.getName(), error.getCause());
            }
        }
        assertEquals(NOT_IN_THE_DRIVER, List.copyOf(failures.keySet()), failures.toString());
    }

    private static Object sample(Method method, Class<?> type) {
        if (type == int.class) {
            boolean isolation = method.getName().contains("Isolation");
            return isolation ? Connection.TRANSACTION_READ_COMMITTED : ResultSet.TYPE_FORWARD_ONLY;
        }
        return type == boolean.class ? false : type == String.class ? "%" : null;
    }

    @Test
    void describesTheProduct() throws SQLException {
        DatabaseMetaData metadata = connection.getMetaData();
        assertEquals("Aeroflight", metadata.getDatabaseProductName());
        assertEquals("\"", metadata.getIdentifierQuoteString());
        assertTrue(metadata.supportsFullOuterJoins());
        assertFalse(metadata.supportsTransactions());
    }

    @Test
    void listsColumnsWithTheirTypes() throws SQLException {
        ResultSet columns = connection.getMetaData().getColumns("aerospike", "test", "people", null);
        assertEquals(
                List.of("id " + Types.BIGINT, "firstName " + Types.VARCHAR, "age " + Types.INTEGER, "city " + Types.VARCHAR),
                rows(columns, "COLUMN_NAME", "DATA_TYPE"));
    }

    @Test
    @DisabledIfSystemProperty(named = "driver.version", matches = "18\\.[0-2]\\..*", disabledReason = "reads no comments")
    void listsAColumnsComment() throws SQLException {
        ResultSet columns = connection.getMetaData().getColumns("aerospike", "test", "people", "age");
        assertEquals(List.of("About age"), rows(columns, "REMARKS"));
    }

    @Test
    void anEscapedUnderscoreMatchesOnlyItself() throws SQLException {
        DatabaseMetaData metadata = connection.getMetaData();
        String escaped = "peo" + metadata.getSearchStringEscape() + "_le";
        assertEquals(List.of("people"), rows(metadata.getTables(null, "test", "peo_le", null), "TABLE_NAME"));
        assertEquals(List.of(), rows(metadata.getTables(null, "test", escaped, null)));
    }
}
