import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** Gives each test a connection to the gateway that test_jdbc.py started. */
abstract class Gateway {
    Connection connection;
    Statement statement;

    @BeforeEach
    void open() throws SQLException {
        connection = connect("");
        statement = connection.createStatement();
    }

    @AfterEach
    void close() throws SQLException {
        statement.close();
        connection.close();
    }

    static String url(String portProperty) {
        return "jdbc:arrow-flight-sql://127.0.0.1:" + System.getProperty(portProperty);
    }

    static Connection connect(String moreOptions) throws SQLException {
        return DriverManager.getConnection(url("port") + "?useEncryption=false" + moreOptions);
    }

    List<String> query(String sql) throws SQLException {
        return query(connection, sql);
    }

    static List<String> query(Connection connection, String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            return rows(statement.executeQuery(sql));
        }
    }

    /** Each row as its values joined by spaces: those of the named columns, or else all. */
    static List<String> rows(ResultSet result, String... columns) throws SQLException {
        try (result) {
            int count = columns.length > 0 ? columns.length : result.getMetaData().getColumnCount();
            List<String> rows = new ArrayList<>();
            while (result.next()) {
                List<String> values = new ArrayList<>();
                for (int n = 0; n < count; n++) {
                    int position = columns.length > 0 ? result.findColumn(columns[n]) : n + 1;
                    values.add(String.valueOf(result.getObject(position)));
                }
                rows.add(String.join(" ", values));
            }
            return rows;
        }
    }
}
