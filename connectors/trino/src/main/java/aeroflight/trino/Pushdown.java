package aeroflight.trino;

import io.trino.plugin.base.expression.ConnectorExpressions;
import io.trino.plugin.base.projection.ApplyProjectionUtil;
import io.trino.spi.connector.Assignment;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.LimitApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.expression.Variable;
import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.TupleDomain;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Moves filters, columns and limits from Trino's plan into the table's handle. */
final class Pushdown {
    /** Trino estimates what is left from the table's statistics, before the plan forgets the filter. */
    private static final boolean PRECALCULATE_STATISTICS = true;

    private Pushdown() {}

    static Optional<ConstraintApplicationResult<ConnectorTableHandle>> filter(
            TableHandle handle, Constraint constraint) {
        if (handle.table().isEmpty()) {
            return Optional.empty();
        }
        TupleDomain<Column> asked = constraint.getSummary().transformKeys(Column.class::cast);
        TupleDomain<Column> pushed = asked.filter((column, domain) ->
                handle.takesFilters() && DomainSql.of(column, domain).isPresent());
        TupleDomain<Column> kept =
                asked.filter((column, _) -> !pushed.getDomains().orElseThrow().containsKey(column));
        boolean comparesKeys =
                Column.includesKey(kept.getDomains().orElseThrow().keySet());

        ExpressionSql writer = new ExpressionSql(constraint.getAssignments());
        Set<String> conditions = new LinkedHashSet<>(handle.conditions());
        List<ConnectorExpression> remaining = new ArrayList<>();
        for (ConnectorExpression conjunct : ConnectorExpressions.extractConjuncts(constraint.getExpression())) {
            if (!conjunct.equals(Constant.TRUE)) {
                writer.of(conjunct)
                        .filter(_ -> handle.takesFilters())
                        .ifPresentOrElse(conditions::add, () -> remaining.add(conjunct));
            }
        }
        comparesKeys |= remaining.stream().anyMatch(writer::comparesKey);

        TableHandle filtered =
                handle.withFilter(handle.domains().intersect(pushed), List.copyOf(conditions), comparesKeys);
        if (filtered.equals(handle)) {
            return Optional.empty();
        }
        return Optional.of(new ConstraintApplicationResult<>(
                filtered,
                kept.transformKeys(ColumnHandle.class::cast),
                ConnectorExpressions.and(remaining),
                PRECALCULATE_STATISTICS));
    }

    /** Keeps only the columns that are read, and of a row only the fields that are. */
    static Optional<ProjectionApplicationResult<ConnectorTableHandle>> project(
            TableHandle handle, List<ConnectorExpression> projections, Map<String, ColumnHandle> assignments) {
        if (handle.table().isEmpty()) {
            return Optional.empty();
        }
        ExpressionSql reader = new ExpressionSql(assignments);
        Map<Column, Variable> variables = new LinkedHashMap<>();
        Map<ConnectorExpression, Variable> replacements = new HashMap<>();
        for (ConnectorExpression projection : projections) {
            for (ConnectorExpression read : ApplyProjectionUtil.extractSupportedProjectedColumns(
                    projection, each -> reader.column(each).isPresent())) {
                Column column = reader.column(read).orElseThrow();
                replacements.put(
                        read,
                        variables.computeIfAbsent(
                                column, _ -> new Variable("field#" + variables.size(), column.type())));
            }
        }
        if (variables.keySet().equals(Set.copyOf(handle.columns()))
                && replacements.keySet().stream().allMatch(Variable.class::isInstance)) {
            return Optional.empty();
        }
        // When it only prunes columns, Trino expects its own variables back.
        replacements.forEach((read, _) -> {
            if (read instanceof Variable own) {
                variables.put(reader.column(own).orElseThrow(), own);
            }
        });
        replacements.replaceAll((read, _) -> variables.get(reader.column(read).orElseThrow()));
        return Optional.of(new ProjectionApplicationResult<>(
                handle.withColumns(List.copyOf(variables.keySet())),
                projections.stream()
                        .map(projection -> ApplyProjectionUtil.replaceWithNewVariables(projection, replacements))
                        .toList(),
                variables.entrySet().stream()
                        .map(entry -> new Assignment(
                                entry.getValue().getName(),
                                entry.getKey(),
                                entry.getKey().type()))
                        .toList(),
                PRECALCULATE_STATISTICS));
    }

    /** Trino keeps its own limit, since each split of a scan may return that many rows. */
    static Optional<LimitApplicationResult<ConnectorTableHandle>> limit(TableHandle handle, long limit) {
        if (handle.table().isEmpty() || handle.limit().orElse(Long.MAX_VALUE) <= limit) {
            return Optional.empty();
        }
        return Optional.of(new LimitApplicationResult<>(handle.withLimit(limit), false, PRECALCULATE_STATISTICS));
    }

    /** Adds what a join's other side has shown. Trino still makes the join, so a wider filter is safe. */
    static TableHandle dynamicFilter(TableHandle handle, TupleDomain<ColumnHandle> filter, int maxValues) {
        TupleDomain<Column> useful = filter.transformKeys(Column.class::cast)
                .transformDomains((column, domain) -> column.key() ? domain : domain.simplify(maxValues))
                // A range of keys would silently leave out the records that do not store theirs.
                .filter((column, domain) -> !column.key() || DomainSql.listsKeys(column, domain))
                .filter((column, domain) ->
                        handle.takesFilters() && DomainSql.of(column, domain).isPresent());
        return handle.withFilter(handle.domains().intersect(useful), handle.conditions(), handle.comparesKeys());
    }

    /**
     * Makes a scan fail on a key that is not stored, which Trino's join would silently miss. Trino copies the
     * other side's filters onto the key, so those must not hide such a record first.
     */
    static TableHandle forKeyJoin(TableHandle handle) {
        Column key = handle.columns().stream().filter(Column::key).findAny().orElse(null);
        if (key == null) {
            return handle;
        }
        TupleDomain<Column> domains = handle.domains()
                .transformDomains((column, domain) ->
                        column.key() && !domain.getValues().isAll() && !DomainSql.listsKeys(column, domain)
                                ? Domain.create(domain.getValues(), true)
                                : domain);
        List<String> conditions = handle.conditions().stream()
                .map(condition -> condition.contains(key.sql())
                        ? "(%s OR %s IS NULL)".formatted(condition, key.sql())
                        : condition)
                .toList();
        return handle.withFilter(domains, conditions, true);
    }
}
