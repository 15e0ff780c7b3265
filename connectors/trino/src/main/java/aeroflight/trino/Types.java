package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static java.util.stream.Collectors.joining;

import io.trino.spi.TrinoException;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.BigintType;
import io.trino.spi.type.BooleanType;
import io.trino.spi.type.CharType;
import io.trino.spi.type.DateType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.DoubleType;
import io.trino.spi.type.FixedWidthType;
import io.trino.spi.type.IntegerType;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RealType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.SmallintType;
import io.trino.spi.type.StandardTypes;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.TinyintType;
import io.trino.spi.type.Type;
import io.trino.spi.type.TypeManager;
import io.trino.spi.type.VarbinaryType;
import io.trino.spi.type.VarcharType;
import java.util.List;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;

/** Trino's types as the gateway names, sends and stores them. */
final class Types {
    private static final String TYPE_NAME = "ARROW:FLIGHT:SQL:TYPE_NAME";

    private Types() {}

    /** The gateway names each type as Trino does, which tells json from varchar. */
    static Type of(Field field, TypeManager typeManager) {
        String name = field.getMetadata().get(TYPE_NAME);
        if (name == null) {
            throw new TrinoException(
                    NOT_SUPPORTED,
                    "The server gave no type name for column %s; is it an Aeroflight gateway?"
                            .formatted(field.getName()));
        }
        return typeManager.fromSqlType(name);
    }

    static boolean isJson(Type type) {
        return type.getBaseName().equals(StandardTypes.JSON);
    }

    /** The nearest type that a table can hold. */
    static Type stored(Type type, TypeManager typeManager) {
        return switch (type) {
            case VarcharType _, CharType _ -> VarcharType.VARCHAR;
            case TimestampType timestamp -> TimestampType.createTimestampType(wholeUnit(timestamp.getPrecision()));
            case TimestampWithTimeZoneType timestamp ->
                TimestampWithTimeZoneType.createTimestampWithTimeZoneType(wholeUnit(timestamp.getPrecision()));
            case ArrayType array -> new ArrayType(stored(array.getElementType(), typeManager));
            case MapType map ->
                new MapType(
                        stored(map.getKeyType(), typeManager),
                        stored(map.getValueType(), typeManager),
                        typeManager.getTypeOperators());
            case RowType row ->
                RowType.from(row.getFields().stream()
                        .map(field -> new RowType.Field(field.getName(), stored(field.getType(), typeManager)))
                        .toList());
            default -> type;
        };
    }

    static String sql(Type type) {
        return switch (type) {
            case ArrayType array -> "array(%s)".formatted(sql(array.getElementType()));
            case MapType map -> "map(%s, %s)".formatted(sql(map.getKeyType()), sql(map.getValueType()));
            case RowType row ->
                row.getFields().stream()
                        .map(field -> Sql.identifier(fieldName(field)) + " " + sql(field.getType()))
                        .collect(joining(", ", "row(", ")"));
            default -> {
                arrowLeaf(type);
                yield type.getDisplayName();
            }
        };
    }

    static Field arrow(String name, Type type) {
        return switch (type) {
            case ArrayType array ->
                nullable(name, ArrowType.List.INSTANCE, List.of(arrow("item", array.getElementType())));
            case MapType map -> {
                Field key = arrow(MapVector.KEY_NAME, map.getKeyType());
                List<Field> entry = List.of(
                        required(key.getName(), key.getType(), key.getChildren()),
                        arrow(MapVector.VALUE_NAME, map.getValueType()));
                yield nullable(
                        name,
                        new ArrowType.Map(false),
                        List.of(required(MapVector.DATA_VECTOR_NAME, ArrowType.Struct.INSTANCE, entry)));
            }
            case RowType row ->
                nullable(
                        name,
                        ArrowType.Struct.INSTANCE,
                        row.getFields().stream()
                                .map(field -> arrow(fieldName(field), field.getType()))
                                .toList());
            default -> nullable(name, arrowLeaf(type), List.of());
        };
    }

    private static ArrowType arrowLeaf(Type type) {
        return switch (type) {
            case BooleanType _ -> ArrowType.Bool.INSTANCE;
            case TinyintType _, SmallintType _, IntegerType _, BigintType _ ->
                new ArrowType.Int(((FixedWidthType) type).getFixedSize() * Byte.SIZE, true);
            case RealType _ -> new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE);
            case DoubleType _ -> new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE);
            case DecimalType decimal -> new ArrowType.Decimal(decimal.getPrecision(), decimal.getScale(), 128);
            case VarcharType _ -> ArrowType.Utf8.INSTANCE;
            case VarbinaryType _ -> ArrowType.Binary.INSTANCE;
            case DateType _ -> new ArrowType.Date(DateUnit.DAY);
            case TimestampType timestamp -> new ArrowType.Timestamp(unit(timestamp.getPrecision()), null);
            case TimestampWithTimeZoneType timestamp -> new ArrowType.Timestamp(unit(timestamp.getPrecision()), "UTC");
            case Type _ when isJson(type) -> ArrowType.Utf8.INSTANCE;
            default ->
                throw new TrinoException(
                        NOT_SUPPORTED,
                        "A table cannot hold the type %s; cast it, to varchar for example"
                                .formatted(type.getDisplayName()));
        };
    }

    private static String fieldName(RowType.Field field) {
        return field.getName()
                .orElseThrow(() -> new TrinoException(
                        NOT_SUPPORTED, "A stored row needs names for its fields; cast it to row(name type, ...)"));
    }

    private static int wholeUnit(int precision) {
        return Math.min(Math.ceilDiv(precision, 3) * 3, 9);
    }

    private static TimeUnit unit(int precision) {
        return List.of(TimeUnit.SECOND, TimeUnit.MILLISECOND, TimeUnit.MICROSECOND, TimeUnit.NANOSECOND)
                .get(wholeUnit(precision) / 3);
    }

    private static Field nullable(String name, ArrowType type, List<Field> children) {
        return new Field(name, FieldType.nullable(type), children);
    }

    private static Field required(String name, ArrowType type, List<Field> children) {
        return new Field(name, FieldType.notNullable(type), children);
    }
}
