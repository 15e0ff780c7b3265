package aeroflight.trino;

import static java.util.function.Predicate.not;
import static java.util.stream.Collectors.joining;

import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.Range;
import io.trino.spi.predicate.SortedRangeSet;
import io.trino.spi.predicate.ValueSet;
import io.trino.spi.type.DoubleType;
import io.trino.spi.type.RealType;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;

/** Writes the values that Trino allows a column as an exact SQL condition. */
final class DomainSql {
    /** More keys than a statement of Trino's default size can list. */
    private static final int MAX_LISTED_KEYS = 200_000;

    private final Column column;
    private boolean isWritable = true;

    private DomainSql(Column column) {
        this.column = column;
    }

    /** Empty if the gateway could not be given one of the values exactly. */
    static Optional<String> of(Column column, Domain domain) {
        DomainSql writer = new DomainSql(column);
        return Optional.of(writer.condition(domain)).filter(_ -> writer.isWritable);
    }

    /** Whether the condition lists each key that it allows. */
    static boolean listsKeys(Column column, Domain domain) {
        return !domain.isNullAllowed()
                && new DomainSql(column).listed(domain.getValues()).isPresent();
    }

    private String condition(Domain domain) {
        ValueSet values = domain.getValues();
        if (values.isNone()) {
            return domain.isNullAllowed() ? column.sql() + " IS NULL" : "false";
        }
        if (values.isAll()) {
            return domain.isNullAllowed() ? "true" : column.sql() + " IS NOT NULL";
        }
        if (!(values instanceof SortedRangeSet)) {
            isWritable = false;
            return "";
        }
        List<String> terms = terms(values);
        if (domain.isNullAllowed()) {
            terms.add(column.sql() + " IS NULL");
        }
        return Sql.join("OR", terms);
    }

    private List<String> terms(ValueSet values) {
        List<String> terms = new ArrayList<>();
        // NaN is in none of Trino's ranges, and yet it differs from every value.
        boolean hasNaN = column.type() instanceof DoubleType || column.type() instanceof RealType;
        Optional<Collection<Object>> excluded = hasNaN ? Optional.empty() : listed(values.complement());
        if (excluded.isPresent()) {
            terms.add(membership(excluded.get(), " <> ", " NOT IN "));
            return terms;
        }
        List<Object> members = new ArrayList<>();
        for (Range range : values.getRanges().getOrderedRanges()) {
            Optional<Collection<Object>> listed = range.isSingleValue()
                    ? Optional.of(List.of(range.getSingleValue()))
                    : keysIn(ValueSet.ofRanges(range), MAX_LISTED_KEYS - members.size());
            listed.ifPresentOrElse(members::addAll, () -> terms.add(between(range)));
        }
        if (!members.isEmpty()) {
            terms.add(membership(members, " = ", " IN "));
        }
        return terms.isEmpty() ? new ArrayList<>(List.of("false")) : terms;
    }

    private Optional<Collection<Object>> listed(ValueSet values) {
        return values.isDiscreteSet()
                ? Optional.of(values.getDiscreteSet())
                : keysIn(values, MAX_LISTED_KEYS).filter(not(Collection::isEmpty));
    }

    /** Trino makes a range of {@code IN (1, 2, 3)}, but only equality finds a key that is not stored. */
    private Optional<Collection<Object>> keysIn(ValueSet values, int most) {
        boolean isBounded = column.key()
                && values instanceof SortedRangeSet
                && values.getRanges().getOrderedRanges().stream()
                        .noneMatch(range -> range.isLowUnbounded() || range.isHighUnbounded());
        return isBounded && most > 0 ? values.tryExpandRanges(most) : Optional.empty();
    }

    private String membership(Collection<Object> values, String ofOne, String ofSeveral) {
        String list = values.stream().map(this::literal).collect(joining(", "));
        return column.sql() + (values.size() == 1 ? ofOne + list : ofSeveral + "(" + list + ")");
    }

    private String between(Range range) {
        List<String> bounds = new ArrayList<>();
        range.getLowValue()
                .ifPresent(low -> bounds.add(column.sql() + (range.isLowInclusive() ? " >= " : " > ") + literal(low)));
        range.getHighValue()
                .ifPresent(
                        high -> bounds.add(column.sql() + (range.isHighInclusive() ? " <= " : " < ") + literal(high)));
        return Sql.join("AND", bounds);
    }

    private String literal(Object value) {
        Optional<String> literal = Sql.literal(column.type(), value);
        isWritable &= literal.isPresent();
        return literal.orElse("");
    }
}
