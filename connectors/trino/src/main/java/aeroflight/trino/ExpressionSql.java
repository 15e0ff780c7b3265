package aeroflight.trino;

import static io.trino.spi.expression.StandardFunctions.ARRAY_CONSTRUCTOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.BETWEEN_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.EQUAL_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.GREATER_THAN_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.GREATER_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.IDENTICAL_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.IN_PREDICATE_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.LESS_THAN_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.LESS_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.NOT_EQUAL_OPERATOR_FUNCTION_NAME;

import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.expression.Call;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.expression.FieldDereference;
import io.trino.spi.expression.FunctionName;
import io.trino.spi.expression.Variable;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.BigintType;
import io.trino.spi.type.IntegerType;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.SmallintType;
import io.trino.spi.type.TinyintType;
import io.trino.spi.type.Type;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Writes the expressions that the gateway can use to read less, and that mean the same there. */
record ExpressionSql(Map<String, ColumnHandle> assignments) {
    /** Well within the gateway's limit on nesting. */
    private static final int MAX_DEPTH = 12;

    private static final Map<FunctionName, String> COMPARISONS = Map.of(
            EQUAL_OPERATOR_FUNCTION_NAME, "=",
            NOT_EQUAL_OPERATOR_FUNCTION_NAME, "<>",
            LESS_THAN_OPERATOR_FUNCTION_NAME, "<",
            LESS_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME, "<=",
            GREATER_THAN_OPERATOR_FUNCTION_NAME, ">",
            GREATER_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME, ">=",
            IDENTICAL_OPERATOR_FUNCTION_NAME, "IS NOT DISTINCT FROM");
    private static final Set<FunctionName> BOUNDS = Set.of(
            LESS_THAN_OPERATOR_FUNCTION_NAME,
            LESS_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME,
            GREATER_THAN_OPERATOR_FUNCTION_NAME,
            GREATER_THAN_OR_EQUAL_OPERATOR_FUNCTION_NAME,
            BETWEEN_FUNCTION_NAME);
    private static final Set<String> FUNCTIONS = Set.of("contains", "element_at", "json_extract_scalar", "starts_with");
    private static final List<Type> INTEGERS =
            List.of(TinyintType.TINYINT, SmallintType.SMALLINT, IntegerType.INTEGER, BigintType.BIGINT);

    Optional<String> of(ConnectorExpression expression) {
        return write(expression, 0);
    }

    /** Whether it compares a key anywhere. */
    boolean comparesKey(ConnectorExpression expression) {
        boolean isComparison = expression instanceof Call call
                && (COMPARISONS.containsKey(call.getFunctionName())
                        || Set.of(IN_PREDICATE_FUNCTION_NAME, BETWEEN_FUNCTION_NAME)
                                .contains(call.getFunctionName()));
        return expression.getChildren().stream()
                .anyMatch(child -> (isComparison && key(child).isPresent()) || comparesKey(child));
    }

    /** The column, or the named field of one, that the expression reads. */
    Optional<Column> column(ConnectorExpression expression) {
        return switch (expression) {
            case Variable variable -> Optional.ofNullable((Column) assignments.get(variable.getName()));
            case FieldDereference dereference ->
                column(dereference.getTarget()).flatMap(row -> {
                    RowType.Field field = ((RowType) row.type()).getFields().get(dereference.getField());
                    return field.getName().map(_ -> row.field(field));
                });
            default -> Optional.empty();
        };
    }

    private Optional<Column> key(ConnectorExpression expression) {
        return column(expression).filter(Column::key);
    }

    private Optional<String> write(ConnectorExpression expression, int depth) {
        return switch (expression) {
            case Constant constant -> Sql.literal(constant.getType(), constant.getValue());
            case Call call
            when depth < MAX_DEPTH
                    && call.getFunctionName().getCatalogSchema().isEmpty()
                    && !boundsIntegerKey(call) -> {
                List<String> arguments = call.getArguments().stream()
                        .flatMap(argument -> write(argument, depth + 1).stream())
                        .toList();
                yield arguments.size() == call.getArguments().size()
                        ? Optional.ofNullable(call(call, arguments))
                        : Optional.empty();
            }
            default -> column(expression).map(Column::sql);
        };
    }

    /** Trino makes bounds of {@code IN (1, 2, 3)}, and in the gateway those would miss the keys that are not stored. */
    private boolean boundsIntegerKey(Call call) {
        return BOUNDS.contains(call.getFunctionName())
                && call.getArguments().stream()
                        .anyMatch(argument -> key(argument).isPresent() && INTEGERS.contains(argument.getType()));
    }

    private static String call(Call call, List<String> arguments) {
        FunctionName name = call.getFunctionName();
        if (arguments.isEmpty()) {
            return null;
        }
        String first = arguments.getFirst();
        Type firstType = call.getArguments().getFirst().getType();
        if (COMPARISONS.containsKey(name)) {
            return isScalar(firstType) ? "(%s %s %s)".formatted(first, COMPARISONS.get(name), arguments.get(1)) : null;
        }
        return switch (name.getName()) {
            case "$and" -> Sql.join("AND", arguments);
            case "$or" -> Sql.join("OR", arguments);
            case "$not" -> "(NOT %s)".formatted(first);
            case "$is_null" -> "(%s IS NULL)".formatted(first);
            case "$between" -> isScalar(firstType) ? "(%s BETWEEN %s AND %s)".formatted(arguments.toArray()) : null;
            case "$like" ->
                (arguments.size() == 2 ? "(%s LIKE %s)" : "(%s LIKE %s ESCAPE %s)").formatted(arguments.toArray());
            case "$array" -> "ARRAY[" + String.join(", ", arguments) + "]";
            case "$in" ->
                isScalar(firstType)
                                && call.getArguments().get(1) instanceof Call list
                                && list.getFunctionName().equals(ARRAY_CONSTRUCTOR_FUNCTION_NAME)
                        ? "(%s IN (%s))"
                                .formatted(
                                        first,
                                        arguments
                                                .get(1)
                                                .substring(
                                                        "ARRAY[".length(),
                                                        arguments.get(1).length() - 1))
                        : null;
            case "$cast" -> isWidening(firstType, call.getType()) ? first : null;
            case String function
            when FUNCTIONS.contains(function)
                    && call.getArguments().stream().skip(1).allMatch(argument -> isScalar(argument.getType())) ->
                function + "(" + String.join(", ", arguments) + ")";
            default -> null;
        };
    }

    private static boolean isScalar(Type type) {
        return !(type instanceof ArrayType || type instanceof MapType || type instanceof RowType || Types.isJson(type));
    }

    /** A cast that changes no value, which the gateway makes by itself. */
    private static boolean isWidening(Type from, Type to) {
        return INTEGERS.contains(from) && INTEGERS.indexOf(from) <= INTEGERS.indexOf(to);
    }
}
