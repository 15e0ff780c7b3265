import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Types;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A write runs once by every route. A record's generation counts the times it was written. */
class WriteTest extends Gateway {
    private static final String INCREMENT = "UPDATE test.tally SET n = n + 1";

    @BeforeEach
    void create() throws SQLException {
        statement.executeUpdate("CREATE TABLE test.tally (id bigint PRIMARY KEY, n bigint)");
        assertEquals(2, statement.executeUpdate("INSERT INTO test.tally VALUES (1, 0), (2, 0)"));
    }

    @AfterEach
    void drop() throws SQLException {
        statement.execute("DROP TABLE test.tally");
    }

    private void assertStored(String... rows) throws SQLException {
        assertEquals(List.of(rows), query("SELECT id, n, __generation FROM test.tally ORDER BY id"));
    }

    @Test
    void execute() throws SQLException {
        assertFalse(statement.execute(INCREMENT));
        assertEquals(2, statement.getUpdateCount());
        assertStored("1 1 2", "2 1 2");
    }

    @Test
    void preparedUpdateRunsOnlyWhenExecuted() throws SQLException {
        try (PreparedStatement prepared = connection.prepareStatement(INCREMENT)) {
            assertStored("1 0 1", "2 0 1");
            assertEquals(2, prepared.executeUpdate());
            assertEquals(2, prepared.executeUpdate());
        }
        assertStored("1 2 3", "2 2 3");
    }

    @Test
    void preparedExecuteWhichTheDriverSendsAsAQuery() throws SQLException {
        try (PreparedStatement prepared = connection.prepareStatement(INCREMENT + " WHERE id = ?")) {
            prepared.setLong(1, 2);
            prepared.execute();
        }
        assertStored("1 0 1", "2 1 2");
    }

    @Test
    void batches() throws SQLException {
        try (PreparedStatement insert = connection.prepareStatement("INSERT INTO test.tally VALUES (?, ?)")) {
            for (int id = 3; id <= 2002; id++) {
                insert.setInt(1, id);
                insert.setObject(2, id % 2 == 0 ? null : 1L, Types.BIGINT);
                insert.addBatch();
                if (id % 1000 == 2) {
                    // The driver gets one count for the whole batch.
                    assertEquals(1000, Arrays.stream(insert.executeBatch()).sum());
                }
            }
        }
        assertEquals(List.of("2002 1000 1"), query("SELECT count(*), sum(n), max(__generation) FROM test.tally"));
    }

    @Test
    void deleteCountsOnlyWhatWasThere() throws SQLException {
        assertEquals(1, statement.executeUpdate("DELETE FROM test.tally WHERE id IN (2, 9)"));
        assertStored("1 0 1");
    }
}
