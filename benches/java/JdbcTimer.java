import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.Driver;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.Properties;
import java.util.logging.Level;
import java.util.logging.Logger;

/**
 * Times a JDBC driver, given by its class and URL, on 5-bin records. It reads "scan TABLE" or
 * "insert TABLE FIRST_ID ROWS", and answers with the seconds taken, the rows and the sum of their ids.
 */
public final class JdbcTimer {
    private static final int BATCH_ROWS = 1000;

    /** Takes something of every value, so that the compiler cannot skip reading it. */
    private static volatile double sink;

    private record Totals(long rows, long idSum) {}

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        Logger.getLogger("").setLevel(Level.WARNING);
        var driver = (Driver) Class.forName(arguments[0]).getConstructor().newInstance();
        try (Connection connection = driver.connect(arguments[1], new Properties())) {
            for (String line; (line = input.readLine()) != null; ) {
                String[] words = line.split(" ");
                long start = System.nanoTime();
                Totals totals = words[0].equals("scan")
                        ? scan(connection, words[1])
                        : insert(connection, words[1], Long.parseLong(words[2]), Long.parseLong(words[3]));
                double seconds = (System.nanoTime() - start) / 1e9;
                System.out.println(seconds + " " + totals.rows() + " " + totals.idSum());
            }
        } catch (SQLException error) {
            error.printStackTrace();
        }
        // Drivers leave threads running.
        System.exit(0);
    }

    private static Totals scan(Connection connection, String table) throws SQLException {
        long rows = 0;
        long idSum = 0;
        double others = 0;
        try (Statement statement = connection.createStatement();
                ResultSet result = statement.executeQuery("SELECT * FROM " + table)) {
            int id = result.findColumn("id");
            int name = result.findColumn("name");
            int country = result.findColumn("country");
            int visits = result.findColumn("visits");
            int amount = result.findColumn("amount");
            while (result.next()) {
                rows++;
                idSum += result.getLong(id);
                others += result.getString(name).length() + result.getString(country).length();
                others += result.getLong(visits) + result.getDouble(amount);
            }
        }
        sink = others;
        return new Totals(rows, idSum);
    }

    private static Totals insert(Connection connection, String table, long first, long count)
            throws SQLException {
        // The gateway's table has id as its primary key; aerospike-jdbc needs the key given apart.
        boolean separateKey = connection.getMetaData().getURL().startsWith("jdbc:aerospike");
        String sql = "INSERT INTO " + table + " (id, name, country, visits, amount"
                + (separateKey ? ", __key) VALUES (?, ?, ?, ?, ?, ?)" : ") VALUES (?, ?, ?, ?, ?)");
        long rows = 0;
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (long id = first; id < first + count; id++) {
                statement.setLong(1, id);
                statement.setString(2, "user-" + id);
                statement.setString(3, "NG");
                statement.setLong(4, id % 1000);
                statement.setDouble(5, id / 100.0);
                if (separateKey) {
                    statement.setLong(6, id);
                }
                statement.addBatch();
                if ((id + 1) % BATCH_ROWS == 0) {
                    rows += Arrays.stream(statement.executeBatch()).sum();
                }
            }
        }
        return new Totals(rows, 0);
    }
}
