import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.DatabaseMetaData;
import java.sql.SQLException;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The calls and the style of SQL of three tools, replayed without the tools. */
class ToolsTest extends Gateway {
    private static final List<String> COLUMNS = List.of("id", "firstName", "age", "city");

    @Test
    void dbeaverWalksTheTreeAndOpensATable() throws SQLException {
        DatabaseMetaData metadata = connection.getMetaData();
        assertFalse(metadata.getSQLKeywords().isEmpty());
        assertTrue(rows(metadata.getTableTypes()).contains("TABLE"));
        assertTrue(rows(metadata.getCatalogs()).contains("aerospike"));
        assertTrue(rows(metadata.getSchemas("aerospike", "%")).contains("test aerospike"));
        assertTrue(rows(metadata.getTables("aerospike", "test", "%", null), "TABLE_NAME").contains("people"));
        assertEquals(COLUMNS, rows(metadata.getColumns("aerospike", "test", "people", "%"), "COLUMN_NAME"));
        assertEquals(List.of("id 1"), rows(metadata.getPrimaryKeys("aerospike", "test", "people"), "COLUMN_NAME", "KEY_SEQ"));
        assertEquals(List.of(), rows(metadata.getImportedKeys("aerospike", "test", "people")));
        assertEquals(List.of(), rows(metadata.getExportedKeys("aerospike", "test", "people")));
        statement.setMaxRows(200);
        String data = "SELECT x.* FROM aerospike.test.people x WHERE x.id = 1";
        assertEquals(List.of("1 Ada 36 Lagos"), rows(statement.executeQuery(data)));
        assertEquals(List.of("4"), query("SELECT COUNT(*) FROM aerospike.test.people"));
    }

    @Test
    void tableauProbesAndAggregates() throws SQLException {
        DatabaseMetaData metadata = connection.getMetaData();
        assertTrue(metadata.supportsANSI92EntryLevelSQL());
        assertEquals(List.of("id"), rows(metadata.getPrimaryKeys(null, "test", "people"), "COLUMN_NAME"));
        assertEquals(List.of("1"), query("SELECT \"SUBCOL\" AS \"COL\" FROM (SELECT 1 AS \"SUBCOL\") \"SUBQUERY\" GROUP BY 1"));
        assertEquals(List.of(), query("SELECT * FROM \"test\".\"people\" \"people\" WHERE (0 = 1)"));
        assertEquals(List.of("4"), query("""
                SELECT SUM(1) AS "cnt:people:ok" FROM "test"."people" "people" HAVING (COUNT(1) > 0)"""));
        assertEquals(List.of("NG 88", "PT 17"), query("""
                SELECT "cities"."country" AS "country", SUM("people"."age") AS "sum:age:ok"
                FROM "test"."people" "people"
                  INNER JOIN "other"."cities" "cities" ON ("people"."city" = "cities"."__key")
                GROUP BY 1 ORDER BY 1 ASC NULLS FIRST"""));
        assertEquals(List.of("2024"), query("""
                SELECT CAST(EXTRACT(YEAR FROM "types"."moment") AS INTEGER) AS "yr:moment:ok"
                FROM "test"."types" "types" WHERE (NOT ("types"."moment" IS NULL)) GROUP BY 1"""));
    }

    @Test
    void metabaseSyncsAndAsksAQuestion() throws SQLException {
        assertEquals(List.of("1"), query("SELECT 1"));
        statement.execute("USE test");
        assertTrue(query("SHOW TABLES").contains("people"));
        assertEquals(COLUMNS, rows(statement.executeQuery("DESCRIBE \"test\".\"people\""), "Column"));
        assertEquals(List.of("id bigint", "firstName varchar", "age integer", "city varchar"), query("""
                SELECT column_name, data_type FROM information_schema.columns
                WHERE table_schema = 'test' AND table_name = 'people' ORDER BY ordinal_position"""));
        assertEquals(List.of("Lagos 2"), query("""
                -- Metabase:: userID: 1 queryType: MBQL
                SELECT "test"."people"."city" AS "city", COUNT(*) AS "count" FROM "test"."people"
                GROUP BY "test"."people"."city" ORDER BY "count" DESC, "test"."people"."city" ASC LIMIT 1"""));
    }
}
