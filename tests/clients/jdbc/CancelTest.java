import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.InputStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;

/** Each way of giving up on a query stops it in the gateway. */
class CancelTest extends Gateway {
    private static final String ENDLESS = " FROM test.numbers a, test.numbers b, test.numbers c";
    private static final String ENDLESS_SUM = "SELECT sum(a.id * b.id % (c.id + 1))" + ENDLESS;

    /** Waits until the test's own time limit. */
    private static void awaitQueriesRunning(int count) throws Exception {
        while (true) {
            try (InputStream page = URI.create(System.getProperty("metrics")).toURL().openStream()) {
                String metrics = new String(page.readAllBytes(), StandardCharsets.UTF_8);
                if (metrics.lines().anyMatch(("aeroflight_queries_running " + count)::equals)) {
                    return;
                }
            }
            Thread.sleep(50);
        }
    }

    @Test
    void cancelBeforeTheFirstRow() throws Exception {
        var running = new FutureTask<>(() -> rows(statement.executeQuery(ENDLESS_SUM)));
        var thread = new Thread(running);
        thread.start();
        // A cancel that comes while the driver is still opening the stream leaves that stream open.
        while (!Arrays.toString(thread.getStackTrace()).contains("FlightEndpointDataQueue.next")) {
            Thread.sleep(50);
        }
        awaitQueriesRunning(1);
        statement.cancel();
        assertThrows(ExecutionException.class, running::get);
        awaitQueriesRunning(0);
    }

    @Test
    void closeAfterTheFirstRow() throws Exception {
        assertTrue(statement.executeQuery("SELECT a.id, b.id, c.id" + ENDLESS).next());
        statement.close();
        awaitQueriesRunning(0);
    }

    @Test
    void queryTimeout() throws Exception {
        statement.setQueryTimeout(1);
        assertThrows(SQLException.class, () -> rows(statement.executeQuery(ENDLESS_SUM)));
        statement.close();
        awaitQueriesRunning(0);
    }
}
